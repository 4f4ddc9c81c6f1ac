"""A dry run makes a post's checks, shows it, and leaves no trace."""

import sqlite3
from contextlib import closing

from twisted.logger import formatEvent

from at_mcp.store.database import STATE_FILE
from support.pictures import as_data, swatch
from support.proxy import answer, drop_request
from support.repository import checked

NOTHING = "Dry run: this call published nothing."


def stored(rig):
    with closing(sqlite3.connect(rig.settings.state_dir / STATE_FILE)) as sql:
        tables = ("journal", "quota", "activity")
        return {table: sql.execute(f"SELECT * FROM {table}").fetchall() for table in tables}


def writes(rig):
    return [
        each
        for name in ("uploadBlob", "createRecord", "applyWrites")
        for each in rig.proxy.seen(name)
    ]


async def test_a_dry_run_shows_what_the_call_then_publishes(rig, agent, bob, logged):
    text = f"[茶](https://a.org/b) @{bob.handle} @nobody.example.com b.org $tea\nquota: none"
    post = {"text": text, "rich": True, "images": [swatch()], "quotes": "disabled"}
    post |= {"reply_rule": ["followers"], "idempotency_key": "k"}

    shown = await agent.call("post", **post, dry_run=True)

    assert not writes(rig) and not any(stored(rig).values())
    assert not [event for event in logged if "post by" in formatEvent(event)]
    assert shown["dry_run"] and not (shown["uri"] or shown["cid"] or shown["web_url"])
    assert agent.person.did not in str(shown.data)
    assert shown["unresolved_mentions"] == ["nobody.example.com"]
    assert shown["quota"]["would_take"] == 1
    rows = shown.text.splitlines()
    assert rows[0] == NOTHING and "> quota: none" in rows
    assert 'link: "茶" leads to https://a.org/b' in rows
    assert f'mention: "@{bob.handle}" is {bob.did}' in rows
    assert {'tag: "$tea"', 'who may reply: "your followers"', "Nobody may quote it."} < set(rows)
    assert "picture, " in shown.text and "warning: " in shown.text

    receipt = await agent.call("post", **post)

    assert not receipt["unchanged"] and not {"dry_run", "preview", "quota"} & receipt.data.keys()
    [record] = checked(agent.person, "feed.post")
    assert record["value"]["text"] == shown["text"] == "茶" + text.partition(")")[2]
    features = [facet["features"][0] for facet in record["value"]["facets"]]
    targets = ["https://a.org/b", bob.did, "https://b.org", "$TEA"]
    for facets in (features, shown["preview"]["facets"]):
        assert [it.get("uri") or it.get("did") or it["tag"] for it in facets] == targets


async def test_a_dry_run_of_a_thread_or_reply_in_every_format(rig, agent, bob):
    parent = bob.post("hello")["uri"]
    thread = [{"text": "[one](a.org)"}, {"text": "two " * 70}]
    for format in ("text", "json", "compact"):
        client = await rig.client(format=format)
        shown = await client.call("post_thread", posts=thread, rich=True, dry_run=True)
        assert shown.text.startswith(f"{NOTHING}\nPost 1 of 2:\n> one\n")
        assert "would take 2 of" in shown.text and "at://" not in shown.text
        assert agent.person.did not in str(shown.data)
        reply = await client.call("reply", uri=parent, text="hi", dryRun="true")
        assert reply.text.startswith(f"{NOTHING}\nin reply to {parent}\n> hi\n")
    bounded = await rig.client(result_bytes=8192)
    shown = await bounded.call("post_thread", posts=thread * 6, dry_run=True)
    assert shown.text.startswith("Dry run") and "cut to fit" in shown.text
    assert not writes(rig)


async def test_a_dry_run_says_that_it_would_acknowledge(agent, bob):
    reply = {"uri": bob.post("hello")["uri"], "text": "hi", "dry_run": True}
    shown = await agent.call("reply", **reply, ack=True)
    assert shown["would_acknowledge"] and "out of the inbox" in shown.text
    assert "inbox" not in (await agent.call("reply", **reply)).text


async def test_a_dry_run_is_refused_as_the_call_would_be(rig, bob):
    agent = await rig.agent(write_limit=2)
    gone = f"at://{bob.did}/app.bsky.feed.post/3lbqmkbbcd222"
    dry = {"text": "hi", "dry_run": True}
    await agent.refused("referenced_record_unreadable", "reply", uri=gone, **dry)
    await agent.refused("handle_not_resolved", "reply", uri="no.example.com/3lbqmkbbcd222", **dry)
    await agent.refused("invalid_image", "post", images=[as_data(b"x") | {"alt": ""}], **dry)
    await agent.refused(
        "invalid_arguments", "post", images=[swatch() | {"alt": "a" * 10**6}], **dry
    )
    await agent.refused("invalid_arguments", "post", dryRun="true")
    assert not any(stored(rig).values())
    await agent.refused("invalid_arguments", "post_thread", posts=[dry])
    assert not writes(rig)

    rig.proxy.on("createRecord", answer(429))
    await agent.refused("upstream_rate_limited", "post", text="hi")
    await agent.refused("upstream_rate_limited", "post", **dry)
    rig.clock.skip(61)
    agent = await rig.client()
    assert (await agent.call("post", **dry))["quota"] == {"would_take": 1, "left": 1, "limit": 2}
    two = [{"text": "a"}, {"text": "b"}]
    await agent.refused("write_quota_exhausted", "post_thread", posts=two, dry_run=True)


async def test_a_dry_run_of_a_repeat_says_what_the_repeat_would_do(rig, agent):
    rig.proxy.on("createRecord", drop_request)
    await agent.refused("write_outcome_unknown", "post", text="hi")
    post, before = {"text": "hi", "idempotency_key": "k"}, stored(rig)["journal"]

    doubt = await agent.call("post", **post, dry_run=True)

    assert "may yet land" in doubt.text and doubt["quota"]["would_take"] == 1
    assert stored(rig)["journal"] == before and not agent.person.records()

    uri = (await agent.call("post", **post))["uri"]
    again = await agent.call("post", **post, dry_run=True)
    assert (again["uri"], again["unchanged"], again["quota"]["would_take"]) == (uri, True, 0)
    assert again.text.startswith(NOTHING) and "To publish" not in again.text
    await agent.refused("idempotency_key_reused", "post", **post, rich=True, dry_run=True)
    await agent.call("delete_post", uri=uri)
    assert (await agent.call("post", **post, dry_run=True))["deleted"]


async def test_receipts_warn_of_an_empty_reply_rule_and_of_what_stayed_plain(rig, agent):
    receipt = await agent.call("post", text=r"a.org\nb", reply_rule=[])
    assert receipt["text"] == r"a.org\nb" and receipt["who_may_reply"] == "nobody"
    for words in ("nobody may reply", "rich: true", "line break"):
        assert words in receipt["warning"]
    changed = await agent.call("set_post_interactions", uri=receipt["uri"], reply_rule=[])
    assert "nobody may reply" in changed["note"]

    compact = await rig.client(format="compact")
    heading, warning = (await compact.call("post", text="hi", reply_rule=[])).text.splitlines()
    assert "quota left" in heading and "/post/" in heading and "nobody may reply" in warning
