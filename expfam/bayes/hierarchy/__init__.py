"""Groups that share a prior: choosing that prior by their evidence, or integrating over it."""
