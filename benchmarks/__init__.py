"""Speed beside the peers. Run each from the checkout's root, as `python -m benchmarks.<name>`."""
