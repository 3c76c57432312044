"""A light model that learns while the user labels, in a process of its own."""
