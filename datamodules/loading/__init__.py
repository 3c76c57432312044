"""From samples to batches on the device: the pixel cache, tiles, windows and order."""
