"""Short references: taken wherever a post is, and at no cost once the post has been shown."""

import pytest
from msgspec import inspect

from at_mcp.protocol.network import load_network
from at_mcp.service import CATALOGUE
from at_mcp.toolkit.argument_types import ANY_RECORD, shape_of, shape_of_annotation
from at_mcp.toolkit.references import read_reference

KEY = "3kabcdefghij2"


def strings_in(shape, path):
    """Each string that may be given within an argument, at any depth."""
    match shape.choices[0]:
        case inspect.StrType():
            yield path, shape
        case inspect.CollectionType(item_type=item):
            yield from strings_in(shape_of(item), path)
        case inspect.DataclassType():
            for each, inner in shape.fields:
                yield from strings_in(inner, f"{path}.{each.name}")


STRINGS = {
    path: shape
    for name, tool in CATALOGUE.tools.items()
    for path, shape in strings_in(shape_of_annotation(tool.arguments), name)
}


@pytest.mark.parametrize("network", map(load_network, ["bluesky", "delve"]))
@pytest.mark.parametrize("actor", ["bob.test", "did:plc:abc234"])
def test_every_argument_that_takes_a_posts_uri_takes_its_reference(network, actor):
    uri, takers = f"at://{actor}/{network.nsid('feed.post')}/{KEY}", set()
    for path, shape in STRINGS.items():
        if {"feed.post", ANY_RECORD} & {*shape.rules.get("refers", ())}:
            takers.add(path)
            for given in uri, f"{actor}/{KEY}", f"@{actor}/{KEY}":
                assert str(read_reference(given, shape.rules, network).target) == uri, path
    assert takers >= {"like.uri", "post_thread.posts.quote", "get_posts.uris", "report.subject"}


def test_no_argument_takes_a_uri_without_declaring_what_it_refers_to():
    names = ("uri", "uris", "quote", "reply_to", "subject", "post", "parent", "root")
    suspects = {
        path: shape.rules
        for path, shape in STRINGS.items()
        if path.rpartition(".")[2].endswith(names) or "URI" in (shape.description or "")
    }
    assert "reply.uri" in suspects
    assert [path for path, rules in suspects.items() if "refers" not in rules] == []


async def test_a_post_is_read_answered_and_deleted_by_reference(agent, bob, network):
    post = bob.post("hello")
    network.settle()
    key = post["uri"].rpartition("/")[2]
    for reference in f"@{bob.handle}/{key}", f"{bob.did}/{key}":
        assert (await agent.call("get_posts", uris=[reference]))["items"][0]["uri"] == post["uri"]
        assert (await agent.call("like", uri=reference))["subject_cid"] == post["cid"]
    answer = await agent.call("reply", uri=f"{bob.handle}/{key}", text="hi")
    assert answer["reply_to"] == post["uri"]
    own = f"{agent.person.handle}/{answer['uri'].rpartition('/')[2]}"
    assert (await agent.call("delete_post", uri=own))["deleted"] == [answer["uri"]]
