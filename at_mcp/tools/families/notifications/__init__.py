"""Notifications, and what causes them."""
