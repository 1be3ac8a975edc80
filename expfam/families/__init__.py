"""The catalogue of exponential families: mathematics only."""
