"""What only the chat stand-in models. `test_contract.py` has what it shares with the fake PDS."""

import pytest


def refused(person, method, error, **given):
    with pytest.raises(AssertionError, match=f'"error":"{error}"'):
        person.chat(method, **given)


def kinds(entries):
    return [each["$type"].split("#")[1] for each in entries]


def test_a_direct_conversation_from_request_to_leaving(network, bob):
    carol = network.person("second").allow_incoming()
    post = bob.post("look")
    network.settle()
    start = carol.chat("getLog")["cursor"]
    first = bob.message(carol, embed={"$type": "app.bsky.embed.record", "record": post})
    assert first["embed"]["record"]["value"]["text"] == "look"
    convo = {"convoId": first["convoId"]}
    target = convo | {"messageId": first["id"]}
    refused(bob, "sendMessage", "InvalidRequest", **convo, message={"text": "x" * 1001})

    assert len(carol.chat("listConvoRequests")["requests"]) == 1
    assert carol.chat("getUnreadCounts")["unreadRequestConvos"] == 1
    assert "rev" in carol.chat("acceptConvo", **convo)
    assert carol.chat("acceptConvo", **convo) == {}
    assert carol.chat("updateRead", **convo)["convo"]["unreadCount"] == 0
    assert carol.chat("muteConvo", **convo)["convo"]["muted"]
    for _ in range(2):
        assert len(carol.chat("addReaction", **target, value="👍")["message"]["reactions"]) == 1
    refused(carol, "addReaction", "ReactionInvalidValue", **target, value="a")
    assert carol.chat("removeReaction", **target, value="👍")["message"]["reactions"] == []
    carol.chat("deleteMessageForSelf", **target)
    assert (carol.messages(bob), len(bob.messages(carol))) == ([], 1)
    carol.chat("leaveConvo", **convo)
    assert carol.chat("listConvos")["convos"] == []
    assert kinds(carol.chat("getLog", cursor=start)["logs"]) == [
        *("logBeginConvo", "logCreateMessage", "logAcceptConvo", "logReadConvo", "logMuteConvo"),
        *("logAddReaction", "logRemoveReaction", "logDeleteMessage", "logLeaveConvo"),
    ]


def test_a_group_is_joined_as_a_request_and_can_be_locked_and_left(bob, carol):
    group = {"name": "Tea", "members": [carol.did]}
    refused(bob, "group.createGroup", "NotFollowedBySender", **group)
    carol.allow_incoming()
    convo = {"convoId": bob.chat("group.createGroup", **group)["convo"]["id"]}
    [view] = carol.chat("listConvos", kind="group")["convos"]
    assert (view["status"], view["kind"]["name"]) == ("request", "Tea")
    carol.message(view["id"])
    assert len(carol.chat("getConvoMembers", **convo)["members"]) == 2
    bob.chat("lockConvo", **convo)
    refused(carol, "sendMessage", "ConvoLocked", **convo, message={"text": "hello"})
    refused(bob, "leaveConvo", "OwnerCannotLeave", **convo)
    carol.chat("leaveConvo", **convo)
    refused(carol, "getConvo", "InvalidConvo", **convo)
    assert kinds(bob.messages(view["id"])) == ["messageView", *["systemMessageView"] * 2]
