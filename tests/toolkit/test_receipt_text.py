"""Receipts in the compact format."""

from at_mcp.protocol.network import load_network
from at_mcp.store.quota import QuotaUsage
from at_mcp.toolkit.receipt_text import receipt_text

BLUESKY, DID = load_network("bluesky"), "did:plc:abc234"
POST = f"at://{DID}/app.bsky.feed.post/3kabcdefghij2"


def keys_of(person, collection="feed.post"):
    records = person.records(f"app.bsky.{collection}")
    return sorted(each["uri"].rpartition("/")[2] for each in records)


async def test_a_days_writes_answer_in_a_line_with_the_link_and_the_quota(rig, bob, network):
    me = (await rig.agent(write_limit=9)).person
    agent = await rig.client(format="compact")
    theirs = bob.post("hello")["uri"]
    network.settle()
    link = f"https://bsky.app/profile/{bob.did}/post/{theirs.rpartition('/')[2]}"

    async def said(tool, **arguments):
        result = await agent.call(tool, **arguments)
        assert result.data is None
        return result.text

    assert await said("like", uri=link) == f"like: done {link}; quota left: 9 of 9"
    assert await said("like", uri=link) == f"like: unchanged {link}; quota left: 9 of 9"
    assert await said("unlike", uri=link) == f"unlike: done {link}; quota left: 9 of 9"
    assert await said("repost", uri=link) == f"repost: done {link}; quota left: 8 of 9"
    assert await said("follow", actor=bob.handle) == (
        f"follow: done https://bsky.app/profile/{bob.did}; quota left: 8 of 9"
    )
    replied = await said("reply", uri=theirs, text="hi", quotes="disabled")
    threaded = await said("post_thread", posts=[{"text": "one"}, {"text": "two @nobody.test"}])
    reply, one, two = keys_of(me)
    own = f"https://bsky.app/profile/{me.did}/post"
    assert replied == f"reply: done {own}/{reply}; quota left: 7 of 9"
    first, second = threaded.split("\n")
    assert first == (
        f"post_thread: done {own}/{one}; posts {me.did}/{one}, "
        f'{me.did}/{two} (unresolved_mentions ["nobody.test"]); quota left: 5 of 9'
    )
    assert second.startswith('warning: "No account has')
    assert (await said("like", uri=link, colour="red")).count("colour") == 1

    await said("update_profile", display_name="Old")
    edited = await said("update_profile", display_name="New")
    assert 'previous {display_name: "Old"}' in edited and "New" not in edited


def test_a_write_about_several_accounts_does_not_name_only_the_first():
    receipt = {
        "list": f"at://{DID}/app.bsky.graph.list/a",
        "actor": "did:plc:bob",
        "added_count": 2,
    }

    def said(**arguments):
        return receipt_text(BLUESKY, "add_to_list", receipt, arguments, None)

    assert said(actors=["bob.test", "carol.test"]).endswith("/lists/a; added_count 2")
    assert "actor did:plc:bob" in said(actor="bob.test")


def test_remarks_at_any_depth_are_kept_once_and_no_text_breaks_a_line():
    hostile = 'x"\npost: done'
    entries = [{"uri": POST, "warning": "Mind.", "link_card": {"note": hostile}}] * 2
    receipt = {"posts": entries, "warning": "Top.", "novel": hostile, "pending": 0}
    first, second = receipt_text(BLUESKY, "post", receipt, {}, None).split("\n")
    assert first.endswith('; novel "x\\"\\npost: done"; pending 0')
    assert second == 'warning: "Mind." note: "x\\"\\npost: done" warning: "Top."'


def test_the_link_is_to_what_the_caller_named():
    receipt = {"uri": POST, "subject_uri": POST.replace("ij2", "ij3")}
    assert receipt_text(BLUESKY, "hide_reply", receipt, {"uri": POST}, None) == (
        f"hide_reply: done https://bsky.app/profile/{DID}/post/3kabcdefghij2; "
        f"subject_uri {DID}/3kabcdefghij3"
    )


def test_a_spent_quota_says_when_it_resets():
    spent = QuotaUsage(2, 3600, 3, "2026-03-01T10:00:00.000Z")
    text = receipt_text(BLUESKY, "unpin_post", {"unchanged": True, "uri": None}, {}, spent)
    assert text == "unpin_post: unchanged; quota left: 0 of 2 until 2026-03-01T10:00:00.000Z"
