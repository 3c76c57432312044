"""The Python interface: a function for each command. Each refuses early, before torch loads."""
