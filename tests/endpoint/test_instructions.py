"""The instructions say what a grant is not shown."""

import re

from attrs import evolve

from at_mcp.accounts.grants import Grant
from at_mcp.endpoint.instructions import instructions
from at_mcp.protocol.network import load_network
from at_mcp.service import CATALOGUE


def told(tools, scope="manage", network="bluesky"):
    grant = evolve(Grant.trusted("test"), scope=scope)
    return instructions(CATALOGUE, load_network(network), grant, tools)


def unlisted(*arguments, **options):
    found = re.search(r"not listed here: (.*?)\.", told(*arguments, **options))
    return set(found[1].split(", ")) if found else set()


def test_families_that_are_missing_wholly_or_in_part_are_named():
    assert unlisted("core") >= {"lists", "saved", "more of posting", "more of moderation"}
    assert unlisted("core") - unlisted("core,lists,posting") == {"lists", "more of posting"}
    assert not unlisted("core") & {"inbox", "more of inbox"}
    assert not unlisted("full")


def test_no_family_is_offered_that_the_network_or_the_scope_would_not_list():
    assert "more of account" in unlisted("core", network="delve") - unlisted("core")
    assert "more of posting" not in unlisted("core", "read")


def test_what_cannot_be_done_is_said():
    assert "direct messages" in told("full") and "This grant" not in told("full")
    assert "only reads" in told("full", "read") and "cannot delete" in told("full", "write")
