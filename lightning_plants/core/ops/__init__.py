"""Tensor operations and layers that several parts share."""
