"""Folders to samples to batches. Reading and checking need no torch."""
