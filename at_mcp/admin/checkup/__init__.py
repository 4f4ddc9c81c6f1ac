"""Trying an account on its network without changing anything, for `doctor --deep`."""
