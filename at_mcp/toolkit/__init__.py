"""Declaring and running any tool. It imports none."""
