"""Times expfam beside its peers: `python -m benchmarks --help`."""
