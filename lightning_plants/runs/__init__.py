"""The Python interface: a function for each command."""
