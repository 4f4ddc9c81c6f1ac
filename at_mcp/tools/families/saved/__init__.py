"""Bookmarks and drafts."""
