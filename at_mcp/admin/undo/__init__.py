"""Undo: reversing the effects in an account's activity, without harm to anyone else's work."""
