"""A lasting Bluesky account for a locally run AI agent, over MCP."""

import sys

__version__ = "1.0.0"

# Here, so that every program says it before an import of fcntl or resource can fail.
if sys.platform == "win32":
    sys.exit("at-mcp does not run on Windows itself: install it in WSL, and run it there.")
