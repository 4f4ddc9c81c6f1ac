"""Feeds, threads, pictures and raw records."""
