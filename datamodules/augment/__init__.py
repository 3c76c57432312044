"""Augmentation of whole batches on their device, with no value read on the host."""
