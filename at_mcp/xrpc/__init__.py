"""Talking to services. Only this package turns HTTP statuses into failures."""
