"""The local page for recognising and labelling photos."""
