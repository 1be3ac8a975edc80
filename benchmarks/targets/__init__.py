"""The workloads that have speed targets. Each module has a generator `workloads()`."""
