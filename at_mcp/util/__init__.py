"""Helpers that know nothing of accounts: Deferreds, JSON, escaping, files, listeners, video."""
