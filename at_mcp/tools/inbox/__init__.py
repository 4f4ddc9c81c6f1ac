"""What others do to the account, for an agent that runs no webhook."""

from at_mcp.toolkit.declaration import Family
from at_mcp.tools.inbox.reads import ack_inbox, get_inbox

FAMILY = Family("inbox", [get_inbox, ack_inbox])
