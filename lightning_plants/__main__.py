"""`python -m lightning_plants` is the `lightning` command."""

from lightning_plants.cli.main import console

console()
