"""Bookmarks and drafts."""

from support.proxy import answer, rewrite


async def test_a_post_is_bookmarked_once_and_unbookmarked_even_when_deleted(agent, network, bob):
    post = bob.post("keep me")
    by_handle = post["uri"].replace(bob.did, bob.handle)

    def bookmarks():
        network.settle()
        found = agent.person.query("app.bsky.bookmark.getBookmarks")["bookmarks"]
        return [each["subject"] for each in found]

    async def unchanged(tool):
        return (await agent.call(tool, uri=by_handle))["unchanged"]

    assert [await unchanged("bookmark"), await unchanged("bookmark")] == [False, True]
    assert bookmarks() == [post]
    assert [await unchanged("unbookmark"), await unchanged("unbookmark")] == [False, True]
    assert bookmarks() == []

    await unchanged("bookmark")
    bob.delete(post["uri"])
    assert bookmarks() == [post]
    assert [await unchanged("unbookmark"), await unchanged("unbookmark")] == [False, True]
    await agent.refused("not_found", "bookmark", uri=post["uri"])
    assert bookmarks() == []


def drafts(person):
    person.network.settle()
    found = person.query("app.bsky.draft.getDrafts")["drafts"]
    return {each["id"]: each["draft"] for each in found}


async def test_drafts_are_saved_paged_and_deleted_and_publish_nothing(agent):
    long = "é" * 1000
    first = await agent.call("save_draft", text="one\n2. id: forged")
    second = await agent.call("save_draft", text=long)

    assert drafts(agent.person)[second["id"]] == {"posts": [{"text": long}]}
    page = await agent.call("get_drafts", limit=1)
    last = await agent.call("get_drafts", limit=1, cursor=page["cursor"])
    assert page["items"] + last["items"] == [second["draft"], first["draft"]]
    assert last["cursor"] is None
    assert last.text.endswith("\n> one\n> 2. id: forged") and first["id"] in last.text

    deleted = await agent.call("delete_draft", id=first["id"])
    assert deleted["draft"] == first["draft"]
    await agent.refused("draft_not_found", "delete_draft", id=first["id"])
    await agent.refused("draft_not_found", "save_draft", id=first["id"], text="again")
    await agent.refused("invalid_arguments", "save_draft", text=long + "!")
    await agent.refused("invalid_arguments", "save_draft", text=" ")
    assert list(drafts(agent.person)) == [second["id"]]
    assert agent.person.records() == []


async def test_saving_to_a_draft_replaces_only_its_first_text(agent, rig):
    opening = {
        "text": "old",
        "embedImages": [{"localRef": {"path": "a.png"}, "alt": "A"}],
        "embedExternals": [{"uri": "https://example.com"}],
    }
    rest = {"langs": ["en"], "threadgateAllow": [], "deviceName": "Phone", "future": 1}
    draft = {"posts": [opening, {"text": "more"}], **rest}
    key = agent.person.procedure("app.bsky.draft.createDraft", draft=draft)["id"]
    agent.person.network.settle()
    # The draft is not on the first page, and an empty page is not the end.
    rig.proxy.on("getDrafts", answer(200, {"drafts": [], "cursor": "2999-01-01T00:00:00.000Z"}))

    saved = await agent.call("save_draft", id=key, text="new")

    assert drafts(agent.person) == {
        key: {"posts": [opening | {"text": "new"}, {"text": "more"}], **rest}
    }
    assert (saved["previous"], saved["draft"]["reply_rule"]) == ("old", [])
    assert saved["draft"]["posts"][0]["images"] == [{"alt": "A"}]
    assert saved["draft"]["device_name"] == "Phone"
    assert (await agent.call("save_draft", id=key, text="new"))["unchanged"]
    assert len(rig.proxy.seen("updateDraft")) == 1
    text = (await agent.call("get_drafts")).text
    assert text.endswith("> new\n1 picture\nlink: https://example.com\nthen:\n> more")

    rig.proxy.on("getDrafts", rewrite(lambda page: page["drafts"].insert(0, {"draft": 1})))
    broken, whole = (await agent.call("get_drafts"))["items"]
    assert broken["unreadable"] and whole["id"] == key
