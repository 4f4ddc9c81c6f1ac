import time

from atproto import models

from at_mcp.protocol.syntax import format_time
from support.posts import post_view, texts
from support.proxy import answer

GROUPED = "app.bsky.notification.getGroupedNotifications"


async def test_notifications_say_who_did_what_to_which_post(agent, network, bob):
    mine = agent.person.post("mine")
    bob.follow(agent.person)
    bob.create("app.bsky.feed.like", subject=mine)
    reply = bob.reply(mine, "yours")
    mention = bob.mention(agent.person)
    network.settle()

    page = await agent.call("get_notifications")
    filtered = await agent.call("get_notifications", reasons=["reply", "Like"])

    mentioned, replied, liked, followed = page["items"]
    assert (mentioned["uri"], followed["reason"]) == (mention["uri"], "follow")
    assert mentioned["text"] == f"@{agent.person.handle} <{agent.person.did}> hello"
    assert replied["reply_parent_uri"] == liked["subject_post_uri"] == mine["uri"]
    assert f"reply to {mine['uri']}\n> yours\nuri: {reply['uri']} cid: {reply['cid']}" in page.text
    assert f"like from @{bob.handle} {liked['indexed_at']}\nabout {mine['uri']}" in page.text
    assert [item["reason"] for item in filtered["items"]] == ["reply", "like"]
    assert (await agent.call("get_unread_count"))["count"] == 4


async def test_a_first_position_is_the_seen_time_which_reading_never_changes(agent, network, bob):
    async def new(**arguments):
        page = await agent.call("get_notifications", since="last_read", **arguments)
        return [text.split()[-1] for text in texts(page["items"])]

    for text in ("one", "two"):
        bob.mention(agent.person, text)
    network.settle()
    assert await new(mark_read=False) == ["two"]
    seen = format_time(time.time())
    agent.person.procedure("app.bsky.notification.updateSeen", seenAt=seen)
    for text in ("three", "four"):
        bob.mention(agent.person, text)
    network.settle()

    assert await new(limit=1) == ["four"]
    assert await new() == ["three"]
    assert await new() == []
    assert await new(reasons=["mention"]) == ["four", "three"]
    assert (await agent.call("get_notifications"))["seen_at"] == seen
    assert (await agent.call("get_unread_count"))["count"] == 2


def group(name, kind, count=1, **fields):
    return {
        "id": name,
        "count": count,
        "isRead": False,
        "indexedAt": "2024-01-01T00:00:00.000Z",
        "kind": {"$type": f"{GROUPED}#{kind}", **fields},
    }


async def test_grouped_notifications_name_their_actors_and_posts(reader, rig, bystander):
    mine, theirs = (post_view(n, **{"$type": "app.bsky.feed.defs#postView"}) for n in "ab")
    actors = [{"actor": bystander.did}, {"actor": "did:plc:" + "z" * 24}]
    body = {
        "groups": [
            group("1", "likeGroup", 12, post=mine["uri"], items=actors),
            group("2", "replyNotification", post=theirs["uri"], parent=mine["uri"]),
            group("3", "followBackNotification", actor=bystander.did),
            group("4", "novelty"),
        ],
        "relatedViews": [
            mine,
            theirs,
            {
                "$type": "app.bsky.actor.defs#profileViewBasic",
                "did": bystander.did,
                "handle": bystander.handle,
            },
        ],
    }
    lexicon = models.AppBskyNotificationGetGroupedNotifications
    assert isinstance(lexicon.Response.model_validate(body).groups[0].kind, lexicon.LikeGroup)
    rig.proxy.on(GROUPED, answer(200, body), times=3)

    page = await reader.call("get_notifications", feed="conversations")

    [request] = rig.proxy.seen(GROUPED)
    sent = {name: values[0] for name, values in request.parameters.items()}
    assert lexicon.Params.model_validate(sent, strict=False).feed == "conversations"
    reasons = [item["reason"] for item in page["items"]]
    assert reasons == ["like", "reply", "follow-back", "unsupported"]
    assert f"unread like (12 in all) from @{bystander.handle}, {actors[1]['actor']}" in page.text
    assert f'about {mine["uri"]} by @alice.test "a"' in page.text
    assert f"\n> b\nuri: {theirs['uri']}" in page.text

    assert (await reader.call("get_notifications", grouped=True, since="last_read"))["count"] == 4
    body["groups"][0]["count"] += 1
    assert (await reader.call("get_notifications", grouped=True, since="last_read"))["count"] == 1
    await reader.refused("upstream_not_implemented", "get_notifications", grouped=True)


async def test_where_groups_are_not_served_they_are_unlisted_and_the_refusal_says_what_to_do(
    rig, bystander
):
    rig.describe_network(not_served=["notification.getGroupedNotifications"])
    rig.add(person=bystander)
    await rig.start()
    agent = await rig.client()

    listed = (await agent.tools())["get_notifications"]["inputSchema"]["properties"]
    refusal = await agent.refused("not_served", "get_notifications", grouped=True)

    assert "reasons" in listed and not {"grouped", "feed"} & set(listed)
    assert "filter with reasons" in refusal.text
