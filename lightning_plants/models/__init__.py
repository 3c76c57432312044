"""A backbone, a neck and a head as one plain module, and its file. No Lightning."""
