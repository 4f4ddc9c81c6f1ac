"""Posts, replies and threads, as the PDS and the AppView then hold them."""

import json
import os
from base64 import b64decode, encodebytes
from io import BytesIO
from urllib.parse import quote

import httpx
from PIL import ExifTags, Image

from at_mcp.protocol.records import record_cid
from support.pictures import as_data, encoded, noise, swatch
from support.proxy import Hold, answer, rewrite
from support.repository import checked
from support.timing import until

LONG_URL = "https://example.com/" + "p" * 100


def posts(agent):
    return [record["value"] for record in checked(agent.person, "feed.post")]


def features(post):
    """The bytes that each facet covers, and what they stand for."""
    text = post["text"].encode()
    return [
        (text[facet["index"]["byteStart"] : facet["index"]["byteEnd"]], value)
        for facet in post["facets"]
        for name, value in facet["features"][0].items()
        if name != "$type"
    ]


def view(person, uri):
    person.network.settle()
    return person.query("app.bsky.feed.getPosts", uris=uri)["posts"][0]


def blob(person, reference):
    url = f"{person.network.services['pds_url']}/xrpc/com.atproto.sync.getBlob"
    parameters = {"did": person.did, "cid": reference["ref"]["$link"]}
    return httpx.get(url, params=parameters, trust_env=False).content


def methods(rig):
    return sorted(each.method.rpartition(".")[2] for each in rig.proxy.seen())


async def spent(agent):
    return (await agent.call("identity_status"))["write_quota"]["used"]


async def test_text_is_kept_as_given_and_comes_alive(rig, agent, bob):
    text = f" 5€ @{bob.handle} @nobody.example.com https://example.com #tea\n\n\n@{bob.handle} "
    receipt = await agent.call("post", text=text, langs=["EN", "pt_BR", "en"], labels=["nudity"])
    await agent.call("post", text="👩‍👩‍👧" * 100 + "a" * 200)

    post, plain = posts(agent)
    assert post["text"] == receipt["text"] == text
    mention = (f"@{bob.handle}".encode(), bob.did)
    link = (b"https://example.com", "https://example.com")
    assert features(post) == [mention, link, (b"#tea", "tea"), mention]
    assert receipt["unresolved_mentions"] == ["nobody.example.com"] and receipt["warning"]
    assert len(rig.proxy.seen("resolveHandle")) == 2
    assert post["langs"] == ["en", "pt-BR"]
    assert [label["val"] for label in view(bob, receipt["uri"])["labels"]] == ["nudity"]
    assert plain.keys() == {"$type", "text", "createdAt"}

    rig.proxy.on("resolveHandle", answer(503))
    await agent.refused("upstream_unavailable", "post", text=text)
    assert await spent(agent) == 2


async def test_a_long_link_fits_once_it_is_shortened(agent):
    text = f"{'a' * 240} {LONG_URL}"
    refusal = await agent.refused("post_text_too_long", "post", text=text)
    assert "61 over" in refusal.text and "shorten_links: true" in refusal.text

    await agent.call("post", text=text, shorten_links=True)

    assert features(posts(agent)[0]) == [(b"example.com/pppppppppppp...", LONG_URL)]


async def test_a_text_that_would_fit_with_its_link_worded_is_told_so(agent):
    text = f"{'a' * 290} [there]({LONG_URL})"
    refusal = await agent.refused("post_text_too_long", "post", text=text)
    assert "with rich: true it would fit" in refusal.text

    await agent.call("post", text=text, rich=True)

    assert features(posts(agent)[0]) == [(b"there", LONG_URL)]


async def test_once_warm_a_post_is_one_request_and_a_reply_with_a_mention_three(rig, agent, bob):
    parent = bob.post("hello")["uri"]
    rig.network.settle()
    await agent.call("post", text="warm")

    rig.proxy.clear()
    await agent.call("post", text="plain")
    assert methods(rig) == ["createRecord"]
    rig.proxy.clear()
    await agent.call("reply", uri=parent, text=f"hi @{bob.handle}")
    assert methods(rig) == ["createRecord", "getPosts", "resolveHandle"]


async def test_bad_input_is_refused_by_name_before_anything_is_sent_or_reserved(rig, agent, bob):
    post = f"at://{bob.did}/app.bsky.feed.post/3lbqmkbbcd222"
    like = post.replace("feed.post", "feed.like")
    fine, card = {"text": "fine", "images": [swatch()]}, {"url": "https://example.com"}
    huge = as_data(encoded(Image.new("1", (9000, 9000))))

    def image(**fields):
        return {"images": [swatch(), {"alt": "", **fields}]}

    bad_parts = [
        ("invalid_post_text", "text", {"text": " \n"}),
        ("post_text_too_long", "text", {"text": "é" * 301}),
        ("post_text_too_long", "text", {"text": "👩‍👩‍👧" * 200}),
        ("invalid_arguments", "langs", {"langs": ["english please"]}),
        ("invalid_arguments", "langs", {"langs": ["zh-CN-Hans"]}),
        ("invalid_arguments", "langs", {"langs": ["en", "fr", "de", "es"]}),
        ("invalid_arguments", "quote", {"quote": like}),
        ("invalid_arguments", "link", {"link": card, "images": [swatch()]}),
        ("invalid_arguments", "link.url", {"link": {"url": "javascript:alert(1)"}}),
        ("invalid_image", "link.thumb", {"link": card | {"thumb": as_data(b"text")}}),
        ("invalid_image", "images", {"images": [swatch()] * 11}),
        ("invalid_image", "images[0].alt", {"images": [as_data(b"tea")]}),
        ("invalid_image", "images[1]", image(alt="A cup")),
        ("invalid_image", "images[1]", image(**swatch(), path="red.png")),
        ("invalid_image", "images[1]", image(**swatch(), mime_type="a/b", mimeType="c/d")),
        ("invalid_image", "images[1].data", image(data="not base64!")),
        ("media_too_large", "images[1]", image(**huge)),
        ("media_dir_unset", "images[1].path", image(path="red.png")),
    ]
    calls = [(code, name, "post", {"text": "hi"} | part) for code, name, part in bad_parts]
    calls += [
        (code, f"posts[1].{name}", "post_thread", {"posts": [fine, {"text": "hi"} | part]})
        for code, name, part in bad_parts
    ]
    calls += [
        (
            "invalid_arguments",
            name,
            tool,
            ({} if "posts" in arguments else {"text": "hi"}) | arguments,
        )
        for name, tool, arguments in [
            ("reply_rule", "post", {"reply_rule": ["everyone", "followers"]}),
            ("reply_rule[0]", "post", {"reply_rule": ["friends"]}),
            ("idempotency_key", "post", {"idempotency_key": "k" * 513}),
            ("uri", "reply", {"uri": like}),
            ("uri", "reply", {"uri": post[:-3]}),
            ("posts", "post_thread", {"posts": []}),
            ("posts", "post_thread", {"posts": [fine] * 17}),
            ("reply_rule", "post_thread", {"posts": [fine], "reply_to": post, "reply_rule": []}),
            ("uri", "delete_post", {"uri": post}),
        ]
    ]
    calls.append(("wrong_record_kind", "uri", "delete_post", {"uri": like}))
    rig.proxy.clear()

    for code, name, tool, arguments in calls:
        assert (await agent.refused(code, tool, **arguments))["argument"] == name

    assert methods(rig) == []
    assert await spent(agent) == 0


async def test_arguments_are_read_as_people_type_them(agent, bob):
    text = f"one\r\nhttps://example.com/x\r\n#tea\r\n@{bob.handle.upper()}\r\n"
    escaped = quote(encodebytes(b64decode(swatch()["data"])), safe="")
    card = {
        "url": " Https://example.com/A\n",
        "thumb": {"data": f"DATA:image/png;base64,{escaped}"},
    }

    await agent.call("post", text=text, langs=["EN, fr", ""], link=card)

    [post] = posts(agent)
    assert post["text"] == text and post["langs"] == ["en", "fr"]
    assert [value for _, value in features(post)] == ["https://example.com/x", "tea", bob.did]
    assert post["embed"]["external"]["uri"] == "https://example.com/A"
    assert post["embed"]["external"]["thumb"]["mimeType"] == "image/png"
    by_address = [{"data": "https://example.com/a.png", "alt": ""}]
    refusal = await agent.refused("invalid_image", "post", text="", images=by_address)
    assert "web address" in refusal.text


async def test_a_commit_too_large_for_a_pds_costs_nothing(agent):
    def described(characters):
        return {"text": "", "images": [swatch() | {"alt": "a" * characters}]}

    await agent.refused("invalid_arguments", "post", **described(1_000_000))
    refusal = await agent.refused(
        "invalid_arguments", "post_thread", posts=[described(500_000)] * 2
    )
    assert refusal["argument"] == "posts" and await spent(agent) == 0

    await agent.call("post", **described(994_000))


async def test_pictures_come_in_any_form_and_go_out_fit(rig, bob, tmp_path):
    agent = await rig.agent(media_dir=tmp_path)
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    exif[ExifTags.IFD.GPSInfo] = {ExifTags.GPS.GPSMapDatum: "home"}
    photo = encoded(noise("RGB", (4032, 3024)), "JPEG", quality=80, exif=exif)
    (tmp_path / "photo.jpg").write_bytes(photo)
    banner = encoded(Image.new("RGB", (800, 200), "red"))
    images = [
        {"path": "photo.jpg", "alt": "A photo"},
        {"data": f"data:image/gif;base64,{encodebytes(banner).decode()}", "alt": "A banner"},
        {**as_data(banner), "mimeType": "image/jpeg", "alt": ""},
    ]
    assert len(photo) > 8_000_000

    receipt = await agent.call("post", text="", images=images)
    card = {"url": "https://example.com/a", "title": "A"}
    await agent.call("post", text="", link=card | {"thumb": {"path": str(tmp_path / "photo.jpg")}})
    await agent.call("post", text="no picture", link=card, quote="")

    pictured, with_thumb, without = (post["embed"] for post in posts(agent))
    first, second, third = pictured["images"]
    uploaded = Image.open(BytesIO(blob(agent.person, first["image"])))
    assert first["image"]["size"] <= 2_000_000 and not uploaded.getexif()
    assert first["aspectRatio"] == {"width": uploaded.width, "height": uploaded.height}
    assert uploaded.width < uploaded.height
    assert second["aspectRatio"] == {"width": 800, "height": 200}
    assert second["image"] == third["image"] and third["image"]["mimeType"] == "image/png"
    shown = view(bob, receipt["uri"])["embed"]["images"]
    assert [each["alt"] for each in shown] == ["A photo", "A banner", ""]
    assert with_thumb["external"]["thumb"]["size"] <= 1_000_000
    assert without["external"] == {"uri": card["url"], "title": "A", "description": ""}


async def test_a_path_reaches_only_regular_files_inside_the_media_directory(rig, tmp_path):
    media, sibling = tmp_path / "media", tmp_path / "media-private"
    for directory in (media, media / "inner", sibling):
        directory.mkdir()
        (directory / "red.png").write_bytes(b64decode(swatch()["data"]))
    (media / "out.png").symlink_to(sibling / "red.png")
    (media / "out").symlink_to(sibling)
    (media / "in.png").symlink_to("inner/red.png")
    (tmp_path / "alias").symlink_to(media)
    os.mkfifo(media / "pipe")
    with (media / "large.png").open("wb") as large:
        large.truncate(20_000_001)
    agent = await rig.agent(media_dir=tmp_path / "alias")

    def post(*paths):
        return {"text": "", "images": [{"path": str(path), "alt": "red"} for path in paths]}

    outside = ["../media-private/red.png", sibling / "red.png", "out.png", "out/red.png"]
    for path in [*outside, "pipe", "inner", ".", "absent.png", "red.png\0"]:
        assert (await agent.refused("media_path_refused", "post", **post(path)))["path"] == str(
            path
        )
    await agent.refused("media_too_large", "post", **post("large.png"))
    assert not rig.proxy.seen("uploadBlob")

    await agent.call("post", **post("in.png", "inner/../red.png", tmp_path / "alias/red.png"))
    assert len(posts(agent)[0]["embed"]["images"]) == 3


async def test_uploads_and_look_ups_run_together_and_hold_up_no_other_write(rig, agent, bob):
    holds = [rig.proxy.on(method, Hold()) for method in ("uploadBlob", "resolveHandle") * 2]
    text = f"@{bob.handle} @{agent.person.handle}"
    slow = agent.attempt("post", text=text, images=[swatch("red"), swatch("blue")])
    await until(lambda: all(hold.arrived.called for hold in holds))

    await agent.call("post", text="quick")
    for hold in holds:
        await hold.release()

    assert not (await slow).is_error
    assert agent.person.texts() == ["quick", text]


async def test_a_reply_names_its_parent_and_its_root(rig, agent, bob):
    root = bob.post("A")
    by_handle = root | {"uri": root["uri"].replace(bob.did, bob.handle)}
    parent, odd = bob.reply(root, "B"), bob.reply(root, "C", root=by_handle)
    rig.network.settle()
    link = f"https://bsky.app/profile/{bob.handle}/post/{root['uri'].rpartition('/')[2]}"

    receipts = [
        await agent.call("reply", uri=uri, text="hi") for uri in (link, parent["uri"], odd["uri"])
    ]

    assert [post["reply"] for post in posts(agent)] == [
        {"root": root, "parent": each} for each in (root, parent, odd)
    ]
    assert receipts[0]["reply_to"] == root["uri"]
    assert view(bob, parent["uri"])["replyCount"] == 1


async def test_replies_and_quotes_reach_a_post_that_the_appview_has_yet_to_see(rig, agent, bob):
    root = bob.post("A")
    fresh = bob.reply(root, "B")
    listed = bob.create("app.bsky.graph.list", name="L", purpose="app.bsky.graph.defs#curatelist")
    rig.proxy.on("getPosts", answer(200, {"posts": []}), times=None)

    await agent.call("reply", uri=fresh["uri"], text="hi", quote=listed["uri"])
    quote = await agent.call("post", text="", quote=fresh["uri"], images=[swatch()])

    reply, quoting = posts(agent)
    assert reply["reply"] == {"root": root, "parent": fresh}
    assert reply["embed"] == {"$type": "app.bsky.embed.record", "record": listed}
    assert quoting["embed"]["record"]["record"] == fresh
    shown = view(bob, quote["uri"])["embed"]
    assert shown["record"]["record"]["value"]["text"] == "B" and shown["media"]["images"]


async def test_a_post_on_another_pds_is_read_through_our_own(rig, agent, bob):
    """The reference network has one PDS, so the proxy gives Bob's post another's name."""
    post, stranger = bob.post("far away"), "did:plc:" + "a" * 24
    far = post | {"uri": post["uri"].replace(bob.did, stranger)}
    rig.network.settle()

    async def from_the_appview(exchange):
        url = rig.network.services["appview_url"] + exchange.target.replace("a" * 24, bob.did[8:])
        found = httpx.get(url, trust_env=False)
        exchange.respond(found.status_code, found.text.replace(bob.did, stranger).encode())

    rig.proxy.on("getPosts", from_the_appview)
    rig.proxy.on("getRecord", from_the_appview)
    await agent.call("reply", uri=far["uri"], text="hi", quote=far["uri"])

    [reply] = posts(agent)
    assert reply["reply"]["parent"] == reply["embed"]["record"] == far
    refusal = await agent.refused("referenced_record_unreadable", "reply", uri=far["uri"], text="x")
    assert (refusal["cause"], refusal["service_error"]) == ("refused", "InvalidRequest")


async def test_what_cannot_be_answered_or_quoted_costs_nothing(rig, agent, bob, carol):
    deleted, gated, shut, live = (bob.post(text)["uri"] for text in "abcd")
    bob.delete(deleted)
    for uri, allow in ((gated, [{"$type": "app.bsky.feed.threadgate#followerRule"}]), (shut, [])):
        bob.create("app.bsky.feed.threadgate", uri[-13:], post=uri, allow=allow)
    rules = [{"$type": "app.bsky.feed.postgate#disableRule"}]
    bob.create("app.bsky.feed.postgate", gated[-13:], post=gated, embeddingRules=rules)
    blockers = carol.post("e")["uri"]
    carol.create("app.bsky.graph.block", subject=agent.person.did)
    rig.network.settle()

    def attempt(code, tool, uri):
        target = {"uri" if tool == "reply" else "quote": uri}
        return agent.refused(code, tool, text="hi", images=[swatch()], **target)

    for tool in ("reply", "post"):
        refusal = await attempt("referenced_record_unreadable", tool, deleted)
        assert (refusal["uri"], refusal["cause"]) == (deleted, "not_found")
        rig.proxy.on("getPosts", answer(502))
        await attempt("upstream_unavailable", tool, live)
    for uri in (gated, blockers):
        assert (await attempt("reply_disabled", "reply", uri))["uri"] == uri
        assert (await attempt("invalid_arguments", "post", uri))["argument"] == "quote"
    rig.proxy.on("getPosts", answer(200, {"posts": []}))
    await attempt("reply_disabled", "reply", shut)
    rig.proxy.on("getPosts", answer(200, {"posts": []}))
    assert "quoting off" in (await attempt("invalid_arguments", "post", gated)).text
    for reply in ({}, {"root": {"uri": live, "cid": "no cid"}}):
        spoil = rewrite(lambda got, reply=reply: got["posts"][0]["record"].update(reply=reply))
        rig.proxy.on("getPosts", spoil)
        refusal = await attempt("referenced_record_unreadable", "reply", live)
        assert refusal["cause"] == "unusable_answer"

    assert await spent(agent) == 0 and not rig.proxy.seen("uploadBlob")
    agent.person.follow(bob)
    rig.network.settle()
    await agent.call("reply", uri=gated, text="a follower may")


async def test_a_thread_is_one_commit_whose_cids_are_the_pdss(rig, bob):
    agent = await rig.agent(write_limit=6)
    theirs = bob.post("hello")
    parts = [
        {"text": f"one @{bob.handle} 日本", "images": [swatch("red"), swatch("blue")]},
        {"text": theirs["cid"], "quote": theirs["uri"], "images": [swatch()], "quotes": "disabled"},
        {"text": "three", "link": {"url": LONG_URL, "thumb": swatch()}, "labels": ["porn"]},
        {"text": "four"},
    ]

    receipt = await agent.call("post_thread", posts=parts, reply_rule=["mentioned"])

    records = checked(agent.person, "feed.post")
    references = [{"uri": each["uri"], "cid": each["cid"]} for each in records]
    assert [{"uri": each["uri"], "cid": each["cid"]} for each in receipt["posts"]] == references
    assert [record_cid(each["value"]) for each in records] == [each["cid"] for each in records]
    assert [each["value"].get("reply") for each in records] == [
        None,
        *({"root": references[0], "parent": parent} for parent in references[:3]),
    ]
    times = [each["value"]["createdAt"] for each in records]
    assert times == sorted(set(times))
    [threadgate], [postgate] = (checked(agent.person, f"feed.{n}gate") for n in ("thread", "post"))
    assert threadgate["uri"] == receipt["posts"][0]["threadgate_uri"]
    assert postgate["uri"] == receipt["posts"][1]["postgate_uri"]
    assert len(rig.proxy.seen("applyWrites")) == 1 and not rig.proxy.seen("createRecord")
    assert view(bob, references[2]["uri"])["replyCount"] == 1

    more = [{"text": text} for text in "abc"]
    await agent.refused("write_quota_exhausted", "post_thread", posts=more)
    assert await spent(agent) == len(posts(agent)) == 4
    await agent.call("post_thread", posts=more[:2], reply_to=theirs["uri"])
    assert [post["reply"]["root"] for post in posts(agent)[4:]] == [theirs, theirs]


async def test_saved_rules_apply_unless_the_call_gives_its_own(rig, agent, bob):
    allow = [{"$type": "app.bsky.feed.threadgate#followingRule"}]
    saved = {
        "$type": "app.bsky.actor.defs#postInteractionSettingsPref",
        "threadgateAllowRules": allow,
        "postgateEmbeddingRules": [{"$type": "app.bsky.feed.postgate#disableRule"}],
    }
    agent.person.procedure("app.bsky.actor.putPreferences", preferences=[saved])
    rig.clock.skip(31)
    rig.proxy.on("getPreferences", answer(500), times=None)
    await agent.refused("saved_settings_unreadable", "post", text="hi")
    opened = await agent.call("post", text="hi", reply_rule=["everyone"], quotes="allowed")
    rig.proxy.clear()

    default = await agent.call("post", text="hi")
    shut = await agent.call("post", text="hi", reply_rule=[])
    reply = await agent.call("reply", uri=opened["uri"], text="hi")

    receipts = (opened, default, shut, reply)
    saved_rules = [[], ["reply_rule", "quotes"], ["quotes"], ["quotes"]]
    assert [each["from_saved_settings"] for each in receipts] == saved_rules
    gates = [each["value"] for each in checked(agent.person, "feed.threadgate")]
    assert [(each["post"], each["allow"]) for each in gates] == [
        (default["uri"], allow),
        (shut["uri"], []),
    ]
    viewers = [view(bob, each["uri"])["viewer"] for each in receipts]
    assert [bool(each.get("replyDisabled")) for each in viewers] == [False, True, True, False]
    assert [each["embeddingDisabled"] for each in viewers] == [False, True, True, True]
    assert await spent(agent) == 4


async def test_a_rule_saved_a_moment_ago_applies_though_an_older_reading_is_in_flight(rig, agent):
    rig.clock.skip(31)
    slow = rig.proxy.on("getPreferences", Hold())
    earlier = agent.attempt("post", text="earlier")
    await slow.arrived
    stale = await slow.exchange.forward()
    await agent.call("set_preference", kind="interaction_defaults", reply_rule=["nobody"])

    later = await agent.call("post", text="later")
    slow.exchange.respond(*stale)
    await earlier

    assert later["from_saved_settings"] == ["reply_rule"]


async def test_a_stalled_look_for_a_block_does_not_hold_up_a_reply(rig, agent, bob):
    rig.proxy.on("getPosts", answer(200, {"posts": []}))
    stall = rig.proxy.on("getProfiles", Hold())
    replying = agent.attempt("reply", uri=bob.post("hello")["uri"], text="hi")
    await stall.arrived
    await until(lambda: [each.request.finished for each in rig.proxy.seen("getRecord")] == [1, 1])

    rig.clock.skip(5)

    assert (await replying)["text"] == "hi"


async def test_deleting_says_whether_there_was_a_post_and_spends_nothing(agent):
    uri = agent.person.post("hello")["uri"]

    first = await agent.call("delete_post", uri=uri.replace(agent.person.did, agent.person.handle))
    again = await agent.call("delete_post", uri=uri)
    odd_key = await agent.call("delete_post", uri=uri[:-13] + "imported")

    assert (first["deleted"], first["unchanged"]) == ([uri], False)
    assert again["unchanged"] and odd_key["unchanged"]
    assert posts(agent) == [] and await spent(agent) == 0


async def test_deleting_a_post_that_the_pds_hides_is_still_a_change(rig, agent):
    uri = agent.person.post("taken down")["uri"]
    rig.proxy.on("getRecord", answer(400, {"error": "RecordNotFound"}))

    receipt = await agent.call("delete_post", uri=uri)

    assert (receipt["deleted"], receipt["unchanged"], posts(agent)) == ([uri], False, [])


async def test_another_network_has_its_own_names_and_limits(rig, bob):
    rig.describe_network(namespace="town.delve", post_graphemes=20)
    agent = await rig.agent()
    quoted = bob.post("hello")["uri"].replace("app.bsky", "town.delve")

    await agent.refused("post_text_too_long", "post", text="a" * 21)
    await agent.call(
        "post",
        text="#tea",
        quote=quoted,
        images=[swatch()],
        reply_rule=["followers"],
        quotes="disabled",
    )

    [commit] = rig.proxy.seen("applyWrites")
    assert len(commit.json["writes"]) == 3 and "app.bsky" not in json.dumps(commit.json)
    assert features(posts(agent)[0]) == [(b"#tea", "tea")]


async def test_a_refusal_of_a_path_stays_short(rig):
    (media := rig.directory / "media").mkdir()
    agent = await rig.agent(media_dir=media)
    # Base64 given as the path.
    images = [{"path": "QUJD" * 10_000, "alt": ""}]
    refusal = await agent.refused("media_path_refused", "post", text="a", images=images)
    assert len(refusal.text) < 5000


async def test_an_option_whose_fields_are_all_blank_is_unset(agent):
    for blank in ({}, {"url": "", "title": " ", "description": None}):
        assert (await agent.call("post", text="tea", link=blank))["link_card"] is None
