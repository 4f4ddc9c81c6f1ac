"""Likes and reposts."""
