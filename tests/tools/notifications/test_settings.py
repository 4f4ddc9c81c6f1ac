"""Notification settings, subscriptions to activity, and the seen time."""

from twisted.internet.defer import gatherResults

from at_mcp.protocol.syntax import format_time
from support.proxy import answer


def settings(person):
    return person.query("app.bsky.notification.getPreferences")["preferences"]


async def test_settings_changed_at_once_are_all_kept_and_can_be_undone(agent, rig):
    before = settings(agent.person)

    receipts = await gatherResults(
        [
            agent.attempt("set_notification_setting", reason="like_via_repost", include="follows"),
            agent.attempt("set_notification_setting", reason="like_via_repost", push=False),
            agent.attempt("set_notification_setting", reason="verified", list=False),
        ]
    )

    assert [each["changed"] for each in receipts] == [["include"], ["push"], ["list"]]
    assert settings(agent.person) == before | {
        "likeViaRepost": {"include": "follows", "list": True, "push": False},
        "verified": {"list": False, "push": True},
    }
    read = await agent.call("get_notification_settings")
    assert len(read["settings"]) == 12
    assert "like_via_repost: include=follows list=true push=false\n" in read.text
    assert "\nverified: list=false push=true\n" in read.text

    await agent.call("set_notification_setting", reason="verified", **receipts[2]["previous"])
    assert settings(agent.person)["verified"] == before["verified"]
    assert (await agent.call("set_notification_setting", reason="like", push=True))["unchanged"]
    await agent.refused("invalid_arguments", "set_notification_setting", reason="like")
    await agent.refused(
        "invalid_arguments", "set_notification_setting", reason="verified", include="all"
    )
    assert len(rig.proxy.seen("putPreferencesV2")) == 4


async def test_a_write_is_waited_for_but_succeeds_even_if_it_never_shows(agent, rig):
    stale = answer(200, {"preferences": settings(agent.person)})

    rig.proxy.on("notification.getPreferences", stale, times=3)
    await agent.call("set_notification_setting", reason="like", push=False)
    assert len(rig.proxy.seen("notification.getPreferences")) > 3

    rig.proxy.on("notification.getPreferences", stale, times=None)
    receipt = await agent.call("set_notification_setting", reason="reply", push=False)
    assert receipt["now"]["push"] is False


async def test_a_subscription_needs_the_accounts_leave_but_ending_one_does_not(agent, network, bob):
    person = agent.person

    def subscribe(posts, replies, actor=bob.handle):
        return agent.attempt("subscribe_to_activity", actor=actor, posts=posts, replies=replies)

    def subscriptions():
        network.settle()
        found = person.query("app.bsky.notification.listActivitySubscriptions")["subscriptions"]
        return [each["viewer"].get("activitySubscription") for each in found]

    assert "itself" in (await subscribe(True, True, person.handle)).text
    assert "only followers" in (await subscribe(True, True)).text
    assert (await subscribe(False, False))["unchanged"]
    person.follow(bob)
    network.settle()
    await subscribe(True, False)
    assert (await subscribe(True, False))["unchanged"]
    assert (await subscribe(True, True))["previous"] == {"posts": True, "replies": False}
    assert subscriptions() == [{"post": True, "reply": True}]

    bob.create("app.bsky.notification.declaration", "self", allowSubscriptions="mutuals")
    assert subscriptions() == [None]
    assert "whom it follows" in (await subscribe(True, False)).text
    assert (await subscribe(False, False))["unchanged"] is False
    assert subscriptions() == []


async def test_notifications_are_marked_seen_to_the_millisecond(agent, rig, network, bob):
    bob.mention(agent.person)

    def unread():
        network.settle()
        return agent.person.query("app.bsky.notification.getUnreadCount")["count"]

    past = await agent.call("update_seen", seen_at="2020-01-01T02:00:00.123+02:00")
    assert rig.proxy.seen("updateSeen")[-1].json == {"seenAt": "2020-01-01T00:00:00.123Z"}
    assert (unread(), past["note"]) == (1, None)
    now = await agent.call("update_seen")
    assert (unread(), now["note"]) == (0, None)

    future = await agent.call("update_seen", seen_at="2099-01-01T00:00:00Z")
    assert now["seen_at"] <= future["seen_at"] <= format_time(rig.clock.seconds())
    assert "in the future" in future["note"]
    bob.mention(agent.person)
    assert unread() == 1
    await agent.refused("invalid_arguments", "update_seen", seen_at="yesterday")
