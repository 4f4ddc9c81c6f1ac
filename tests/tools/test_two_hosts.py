"""Neighbours whose accounts are on another PDS."""

import pytest

BLOG = "com.example.blog.entry"


@pytest.fixture
def far(network):
    return network.person("second")


def reasons(person):
    listed = person.query("app.bsky.notification.listNotifications")["notifications"]
    return sorted(each["reason"] for each in listed)


async def test_what_the_agent_writes_reaches_another_pds(agent, network, far):
    post = far.post("hello from afar")
    network.settle()

    reply = await agent.call("reply", uri=post["uri"], text="hello back")
    await agent.call("post", text="look", quote=post["uri"])
    await agent.call("post", text=f"hello @{far.handle}")
    await agent.call("like", uri=post["uri"])
    await agent.call("follow", actor=far.handle)
    network.settle()

    assert reasons(far) == ["follow", "like", "mention", "quote", "reply"]
    thread = await agent.call("get_thread", uri=post["uri"])
    assert [each["uri"] for each in thread["replies"]] == [reply["uri"]]


async def test_what_is_written_on_another_pds_reaches_the_inbox(agent, network, far):
    post = agent.person.post("hello")
    network.settle()
    written = [
        far.reply(post, "a reply"),
        far.post("a quote", embed={"$type": "app.bsky.embed.record", "record": post}),
        far.mention(agent.person),
        far.create("app.bsky.feed.like", subject=post),
    ]
    network.settle()

    items = (await agent.call("get_inbox"))["items"]

    assert sorted(each["uri"] for each in items) == sorted(each["uri"] for each in written)


async def test_a_record_that_cannot_be_reached_is_not_called_deleted(agent, network, far, bob):
    post, entry = far.post("hello"), far.create(BLOG, title="Hello")
    near = bob.create(BLOG, title="Near")
    network.settle()

    assert (await agent.call("get_record", uri=post["uri"]))["cid"] == post["cid"]
    assert (await agent.call("get_record", uri=near["uri"]))["cid"] == near["cid"]
    refusal = await agent.refused("not_served", "get_record", uri=entry["uri"])
    assert "cannot be read from here" in refusal.text and "deleted" not in refusal.text

    far.delete(post["uri"])
    bob.delete(near["uri"])
    network.settle()
    for gone in (post, near):
        await agent.refused("not_found", "get_record", uri=gone["uri"])
