"""Speed beside the peers, from the checkout's root: `python -m benchmarks --help`."""
