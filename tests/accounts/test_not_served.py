"""A method that the network's file lists as not served is refused before anything is sent."""

from types import SimpleNamespace

import pytest
from attrs import evolve
from twisted.internet.defer import ensureDeferred

from at_mcp.accounts.call import Call
from at_mcp.errors import CallError, Code
from at_mcp.protocol.methods import Method
from at_mcp.protocol.network import load_network


@pytest.mark.parametrize(
    ("method", "nsid"),
    [
        (Method.appview("feed.getFeed"), "app.bsky.feed.getFeed"),
        (Method.pds("com.atproto.sync.getRepoStatus"), "com.atproto.sync.getRepoStatus"),
    ],
)
def test_a_method_of_any_namespace_can_be_listed_as_not_served(method, nsid):
    network = evolve(load_network("bluesky"), not_served=frozenset([method.name]))
    # It has no session and no client, so it can send nothing.
    call = Call(SimpleNamespace(runtime=SimpleNamespace(network=network)), None, None)
    failures = []

    ensureDeferred(call.query(method)).addErrback(failures.append)

    [refusal] = [failure.value for failure in failures]
    assert isinstance(refusal, CallError)
    assert (refusal.code, refusal.details["method"]) == (Code.not_served, nsid)
