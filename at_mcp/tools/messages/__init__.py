"""Direct messages."""

from at_mcp.toolkit.declaration import Family

FAMILY = Family("messages", [])
