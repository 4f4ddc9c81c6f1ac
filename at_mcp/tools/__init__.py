"""The tools, with a module or a folder for each family."""

from at_mcp.tools import (
    account,
    discovery,
    graph,
    inbox,
    lists,
    messages,
    moderation,
    notifications,
    posting,
    profiles,
    reactions,
    reading,
    saved,
    search,
    settings,
)

FAMILIES = [
    account.FAMILY,
    discovery.FAMILY,
    graph.FAMILY,
    inbox.FAMILY,
    lists.FAMILY,
    messages.FAMILY,
    moderation.FAMILY,
    notifications.FAMILY,
    posting.FAMILY,
    profiles.FAMILY,
    reactions.FAMILY,
    reading.FAMILY,
    saved.FAMILY,
    search.FAMILY,
    settings.FAMILY,
]
