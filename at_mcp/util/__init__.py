"""Helpers that know nothing of accounts: Deferreds, JSON, escaping and private files."""
