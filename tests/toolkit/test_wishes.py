"""Unknown arguments to a write: which are refused, and which only named."""

import pytest

from at_mcp.errors import CallError
from at_mcp.protocol.network import load_network
from at_mcp.protocol.syntax import format_time
from at_mcp.service import CATALOGUE
from at_mcp.toolkit.arguments import Arguments
from at_mcp.toolkit.judging import Judge
from at_mcp.toolkit.schemas import input_schema
from at_mcp.toolkit.wishes import WISHES

NETWORK = load_network("bluesky")
NOW = 1_800_000_000
POST = "at://did:plc:bob/app.bsky.feed.post/3kaaaaaaaaaa2"
OTHER = POST.replace("bob", "carol")
PICTURE = {"data": "QUJD", "alt": ""}
LEAST = {
    "post": {"text": "Tea, @bob.test? #tea"},
    "reply": {"text": "tea", "uri": POST},
    "post_thread": {"posts": [{"text": "tea"}]},
    "repost": {"uri": POST},
    "bookmark": {"uri": POST},
    "follow": {"actor": "bob.test"},
    "create_list": {"name": "Tea", "purpose": "curate"},
    "update_profile": {"pronouns": "it"},
    "save_draft": {"text": "tea"},
    "ack_inbox": {"ids": ["1"]},
    "send_message": {"text": "tea", "actor": "bob.test"},
}


def read(tool, sent):
    arguments = Arguments(NETWORK, Judge(tool, NETWORK, NOW))
    arguments.read(CATALOGUE.tools[tool].arguments, LEAST.get(tool, {}) | sent)
    arguments.check_account(["agent", "me.test"])
    return arguments


def refusal(tool, sent):
    with pytest.raises(CallError) as raised:
        read(tool, sent)
    return raised.value


@pytest.mark.parametrize(
    ("tool", "sent", "instead"),
    [
        *(
            ("post", {name: format_time(NOW + 60)}, "call at that time")
            for name in ("scheduled_at", "scheduleTime", "publish-at", "createdAt", "when")
        ),
        ("post", {"delay_seconds": 30}, "call at that time"),
        ("post", {"options": {"schedule": "9am"}}, "call at that time"),
        *(("post", {name: True}, "dry_run") for name in ("preview", "validate_only", "testMode")),
        ("post", {"mode": "preview"}, "dry_run"),
        ("post", {"dry_run_enabled": True}, "use dry_run"),
        ("post", {"flags": ["dry-run"]}, "use dry_run"),
        ("post", {"metadata": {"dryRun": True}}, "use dry_run, at the top level"),
        ("post", {"options": {"reply_rule": []}}, "use reply_rule, at the top level"),
        ("mute", {"actor": "bob.test", "options": {"only_reposts": True}}, "use only_reposts"),
        ("post", {"threadgate": {"allow": []}}, "use reply_rule"),
        ("post", {"who_can_quote": "none"}, "use quotes"),
        ("post", {"quote_policy": "off"}, "use quotes"),
        ("post", {"quote_of": POST}, "use quote"),
        ("post", {"image_file_path": "a.png"}, "use images"),
        ("post", {"wait_until": "9am"}, "call at that time"),
        ("post", {"post_in_minutes": 5}, "call at that time"),
        ("post_thread", {"reply_to": "null", "root_uri": POST}, "use reply_to"),
        ("post", {"status": "draft"}, "save_draft"),
        ("post", {"visibility": "unlisted"}, "is public"),
        ("post", {"visible_to": "none"}, "is public"),
        ("post", {"publish": False}, "held back"),
        ("post", {"allow_replies": False}, "use reply_rule"),
        ("post", {"who_can_reply": "none"}, "use reply_rule"),
        ("post", {"disable_quotes": True}, "use quotes"),
        *(
            ("post", {name: POST}, "the tool reply")
            for name in ("reply_to", "in_reply_to_id", "parentUri", "root", "uri")
        ),
        ("post", {"reply": {"parent": {"uri": POST}}}, "the tool reply"),
        ("post", {"quote_uri": POST}, "use quote"),
        *(
            ("post", {name: ["a.png"]}, "use images")
            for name in ("image", "image_urls", "media_ids", "attachments", "embed", "file_path")
        ),
        ("post", {"url": "https://example.com"}, "use link"),
        ("post", {"spoiler_text": "🙈"}, "use labels"),
        ("post", {"poll": {"options": ["a", "b"]}}, "no polls"),
        ("post", {"to": "carol.test"}, "needs send_message"),
        *(
            ("send_message", {name: value}, instead)
            for name, value, instead in [
                ("draft", True, "use dry_run"),
                ("send", False, "use dry_run"),
                ("timestamp", "2099-01-01T00:00:00Z", "call at that time"),
                ("cc", ["carol.test"], "use actor"),
                ("convoId", "3mb", "use conversation"),
                ("message_id", "3mb", "use reply_to"),
                ("quote", POST, "use post"),
                ("images", [PICTURE], "no picture"),
                ("expires_in", 60, "until it is undone"),
                ("dedupe_id", "a", "use idempotency_key"),
            ]
        ),
        ("post", {"hashtags": ["tea", "te"]}, "use tags"),
        ("post", {"account": "other"}, "its own account"),
        ("post", {"handle": "other.test"}, "its own account"),
        ("post", {"platforms": ["bluesky", "x"]}, "network alone"),
        ("post", {"link": {"url": "https://a.test", "image": "a.png"}}, "use link.thumb"),
        ("post", {"images": [PICTURE | {"nsfw": True}]}, "use labels, at the top level"),
        ("post", {"images": [PICTURE | {"alt_text": "A cup"}]}, "use images[0].alt"),
        ("reply", {"parent": OTHER}, "use uri"),
        ("reply", {"reply_rule": ["nobody"]}, "first post of a thread"),
        ("post_thread", {"images": [PICTURE]}, "use posts[n].images"),
        ("post_thread", {"posts": [{"text": "a", "reply_to": POST}]}, "reply_to, at the top"),
        ("post_thread", {"posts": [{"text": "a", "dry_run": True}]}, "dry_run"),
        ("repost", {"comment": "Look"}, "post with quote"),
        ("follow", {"scheduled_at": "tomorrow"}, "call at that time"),
        ("create_list", {"private": True}, "is public"),
        ("create_list", {"members": ["bob.test"]}, "add_to_list"),
        ("update_profile", {"bio": "Tea"}, "use description"),
        ("update_profile", {"avatar_url": "https://a.test/a.png"}, "use avatar"),
    ],
)
def test_a_wish_is_refused_with_what_to_use(tool, sent, instead):
    error = refusal(tool, sent)
    assert error.code.name == "invalid_arguments" and instead in str(error)


@pytest.mark.parametrize(
    ("tool", "sent"),
    [
        *(
            ("post", dict.fromkeys(("preview", "scheduled_at", "reply_to", "media"), blank))
            for blank in (False, "false", None, "null", "", " ", 0, [], {}, [{"url": ""}])
        ),
        ("post", {"visibility": "Public", "schedule": "now", "publish": True, "mode": "live"}),
        (
            "post",
            {"created_at": format_time(NOW - 2), "platform": "Bluesky", "account": "@Me.test"},
        ),
        ("post", {"allow_replies": True, "reply_settings": "everyone", "format": "json"}),
        ("post", {"hashtags": ["Tea"], "mentions": ["@bob.test"]}),
        ("post", {"reason": "asked to", "metadata": {"date": "today"}, "options": {"mood": 1}}),
        (
            "reply",
            {"parent_uri": POST, "parent_cid": "bafy", "root_uri": OTHER, "author": "b.test"},
        ),
        ("post", {"options": {"dry_run": False, "rich": "false", "langs": None}}),
        ("post", {"disable_quotes": "no", "who_can_quote": "anyone", "threadgate": {}}),
        ("follow", {"account": "bob.test"}),
        ("bookmark", {"private": True}),
        ("save_draft", {"draft": True}),
        ("ack_inbox", {"timestamp": "2020-01-01"}),
    ],
)
def test_what_asks_for_nothing_new_is_ignored_and_named(tool, sent):
    arguments = read(tool, sent)
    assert arguments.ignored == list(sent)
    assert all(f'"{name}"' in arguments.warning for name in sent)


def test_a_dry_run_grants_any_other_request_for_one():
    sent = {"publish": False, "mode": "preview", "preview": "yes"}
    assert read("post", sent | {"dry_run": True}).ignored == list(sent)
    assert len(refusal("post", sent | {"dry_run": False}).details["problems"]) == len(sent)


def test_every_write_declares_the_warning():
    for entry in CATALOGUE._entries(NETWORK, "json", tuple(CATALOGUE.tools), None):
        if not entry["annotations"]["readOnlyHint"]:
            assert "warning" in entry["outputSchema"]["properties"], entry["name"]


async def test_an_entry_after_a_filler_is_refused_under_its_own_index(agent):
    images = [{"data": "", "alt": ""}, PICTURE]
    for tool, sent, path in [
        ("post", {"text": "a", "images": images}, "images[1]"),
        ("post", {"text": "a", "images": [images[0], {"data": "QUJD"}, PICTURE]}, "images[1].alt"),
        ("post_thread", {"posts": [{"text": "a", "images": images}]}, "posts[0].images[1]"),
    ]:
        refused = await agent.refused("invalid_image", tool, **sent)
        assert refused["argument"] == refused["problems"][0]["path"] == path
        assert refused["message"].startswith(f"{path} ")


def test_every_write_without_a_dry_run_refuses_one():
    for name, tool in CATALOGUE.tools.items():
        if (
            not tool.read_only
            and "dry_run" not in input_schema(tool.arguments, NETWORK)["properties"]
        ):
            for spelling in ("dry_run", "dryRun"):
                problems = refusal(name, {spelling: "true"}).details["problems"]
                assert spelling in [each["path"] for each in problems], name


def test_wishes_name_only_writes_that_exist():
    writes = {name for name, tool in CATALOGUE.tools.items() if not tool.read_only}
    assert {name for wish in WISHES for name in wish.tools or ()} <= writes


async def test_a_refused_wish_sends_nothing_and_the_rest_are_named_in_the_warning(rig, agent):
    me = agent.person
    await agent.call("get_timeline", preview=True, limit=0, cursor="null")
    rig.proxy.clear()
    for sent in {"scheduled_at": "2099-01-01"}, {"account": "someone.test"}:
        refused = await agent.refused("invalid_arguments", "post", text="tea", **sent)
        assert [refused["argument"]] == list(sent)
    assert not rig.proxy.seen()

    posted = await agent.call(
        "post",
        text="tea, @nobody.test",
        account=me.handle,
        link={"url": "", "title": "", "thumb": {"data": ""}},
        images=[{"data": "", "alt": ""}],
        quote="null",
        idempotency_key="null",
        **{"reply-rule": ["followers"]},
    )
    assert "plain text" in posted["warning"] and posted["warning"].endswith('"account".')
    assert posted["threadgate_uri"] and "embed" not in me.records()[0]["value"]

    again = await agent.call("post", text="more", idempotency_key="null", reply_rule=[""])
    assert again["threadgate_uri"] is None
    assert '"mood"' in (await agent.call("like", uri=posted["uri"], mood="glad"))["warning"]
