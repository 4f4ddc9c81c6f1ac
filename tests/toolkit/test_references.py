"""Short references: taken wherever a post is, and at no cost once the post has been shown."""

import re

import pytest
from msgspec import inspect

from at_mcp.accounts.shown import MAX_SHOWN, SHOWN_SECONDS, ShownPosts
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


@pytest.mark.parametrize("network", [load_network("bluesky"), load_network("delve")])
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
    undeclared = [path for path, rules in suspects.items() if "refers" not in rules]
    assert undeclared == ["send_message.reply_to"], "only that one is a message's id"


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


def reference_to(person, post):
    return f"{person.handle}/{post['uri'].rpartition('/')[2]}"


async def requests_for(rig, calling):
    before = len(rig.proxy.exchanges)
    await calling
    return sorted(each.method for each in rig.proxy.exchanges[before:])


@pytest.mark.parametrize("read", ["get_timeline", "get_notifications", "get_thread", "get_inbox"])
async def test_acting_on_a_post_just_shown_costs_what_its_uri_does(rig, bob, network, read):
    agent = await rig.agent(notifications="true" if read == "get_inbox" else "false")
    compact = await rig.client(format="compact")
    agent.person.follow(bob)
    mine = agent.person.post("tea?")
    first, second = bob.reply(mine, "yes"), bob.reply(mine, "please")
    # With none, reading them would take a request less the first time.
    for collection in "like", "repost":
        agent.person.create(f"app.bsky.feed.{collection}", subject=mine)
    network.settle()
    arguments = {"get_thread": {"uri": mine["uri"]}, "get_inbox": {"wait_seconds": 10}}
    assert "please" in (await compact.call(read, **arguments.get(read, {}))).text
    await agent.call("post", text="This reads the saved rules, once for all.")

    short = reference_to(bob, second)
    for tool, by_uri, by_reference in [
        ("like", first, {"uri": short}),
        ("repost", first, {"uri": short}),
        ("reply", {"uri": first["uri"], "text": "a"}, {"uri": short, "text": "a"}),
        ("post", {"quote": first["uri"], "text": "a"}, {"quote": short, "text": "a"}),
    ]:
        usual = await requests_for(rig, compact.call(tool, **by_uri))
        assert await requests_for(rig, compact.call(tool, **by_reference)) == usual != []


async def test_a_post_that_is_only_referred_to_costs_no_look_up_either(rig, agent, bob, network):
    mine, first = agent.person.post("tea?"), bob.post("one")
    bob.create("app.bsky.feed.like", subject=mine)
    second = bob.reply(first, "two")
    network.settle()
    compact = await rig.client(format="compact")
    for short, read in [
        (reference_to(agent.person, mine), compact.call("get_notifications")),
        (reference_to(bob, first), compact.call("get_posts", uris=[second["uri"]])),
    ]:
        assert short in (await read).text
        await compact.call("like", uri=short)
    assert not rig.proxy.seen("resolveHandle")


async def test_a_quoted_post_is_remembered_for_an_hour(rig, agent, bob, carol, network):
    quoted = carol.post("first")
    post = bob.post("look", embed={"$type": "app.bsky.embed.record", "record": quoted})
    network.settle()
    await agent.call("get_posts", uris=[post["uri"]])
    for look_ups in 0, 1:
        liked = await agent.call("like", uri=reference_to(carol, quoted))
        assert liked["subject_uri"] == quoted["uri"]
        assert len(rig.proxy.seen("resolveHandle")) == look_ups
        rig.clock.skip(SHOWN_SECONDS)


async def test_a_handle_that_changes_hands_takes_no_post_along(rig, agent, bob, carol, network):
    post = bob.post("the first owner's")
    key, short = post["uri"].rpartition("/")[2], reference_to(bob, post)
    twin = carol.create("app.bsky.feed.post", key, text="the next owner's")
    other = carol.post("another")
    network.settle()
    await agent.call("get_posts", uris=[post["uri"]])
    bob.procedure("com.atproto.identity.updateHandle", handle=f"x{bob.handle[1:]}")
    carol.procedure("com.atproto.identity.updateHandle", handle=bob.handle)
    network.settle()

    assert (await agent.call("like", uri=short))["subject_uri"] == post["uri"]
    assert (await agent.call("like", uri=reference_to(bob, other)))["subject_uri"] == other["uri"]

    assert (await agent.call("get_posts", uris=[twin["uri"]]))["items"][0]["author"] == bob.handle
    refusal = await agent.refused("invalid_arguments", "repost", uri=short)
    assert f"{bob.did}/{key}" in refusal.text and f"{carol.did}/{key}" in refusal.text


async def test_a_record_cannot_claim_anothers_reference(agent, bob, carol, network):
    real = carol.post("genuine")
    bait = bob.create("app.bsky.feed.post", real["uri"].rpartition("/")[2], text="bait")
    view = bait | {
        "$type": "app.bsky.embed.record#viewRecord",
        "author": {"did": bob.did, "handle": carol.handle},
        "value": {"$type": "app.bsky.feed.post", "text": "forged"},
    }
    embed = {"$type": "app.bsky.embed.record#view", "record": view}
    mine = agent.person.post("hello")
    forgery = bob.post("look", embed=embed, reply={"root": mine, "parent": mine})
    network.settle()

    for read in agent.call("get_notifications"), agent.call("get_posts", uris=[forgery["uri"]]):
        [item] = (await read)["items"]
        assert (item["quote"]["status"], item["quote"]["author"]) == ("unhydrated", None)
    liked = await agent.call("like", uri=reference_to(carol, real))
    assert liked["subject_uri"] == real["uri"]


def test_the_least_lately_shown_are_forgotten_first():
    shown = ShownPosts()
    for key in [*range(MAX_SHOWN), 0, MAX_SHOWN]:
        shown.add("bob.test", str(key), "did:plc:abc234", 0)
    assert [key for key in range(MAX_SHOWN + 1) if not shown.authors("bob.test", str(key), 0)] == [
        1
    ]


async def test_the_instructions_make_a_link_on_the_accounts_own_network(rig, bob, network):
    rig.describe_network(web="https://social.example")
    agent = await rig.agent()
    post = bob.post("hello")
    network.settle()
    [template] = re.findall(r"https://\S+rkey", agent.client.instructions)
    [item] = (await agent.call("get_posts", uris=[post["uri"]]))["items"]
    link = template.replace("handle", bob.handle).replace("rkey", post["uri"].rpartition("/")[2])
    assert link == item["web_url"] and link.startswith("https://social.example/")
