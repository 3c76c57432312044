"""The `lightning` command: one module for each of its commands."""
