"""Declaring, listing and running tools. The tools themselves are in `families`."""
