"""Link cards, filled in by the card service's stand-in and judged by the reference PDS."""

import json
import sqlite3
from contextlib import closing
from io import BytesIO
from uuid import uuid4

import httpx
import pytest
from PIL import Image

from at_mcp.store.database import STATE_FILE
from at_mcp.tools.posting.cards import LOOK_UP_SECONDS
from support.pictures import as_data, encoded, swatch
from support.proxy import answer, drop_request
from support.timing import until
from support.web import LocalServer, free_port

TITLE, DESCRIPTION = "A page at odd.example", "The sandbox made these words up."


def page(path="/whole"):
    return f"https://odd.example{path}?a=茶&b={uuid4().hex}"


def requests(rig, url):
    every = httpx.get(f"{rig.network.services['card_url']}/requests", trust_env=False).json()
    return [each for each in every if each["url"] and each["url"][-32:] == url[-32:]]


def cards(agent):
    embeds = (each["value"]["embed"] for each in agent.person.records())
    return [embed.get("media", embed)["external"] for embed in embeds]


def journalled_blobs(rig):
    with closing(sqlite3.connect(rig.settings.state_dir / STATE_FILE)) as sql:
        rows = sql.execute("SELECT contents FROM journal").fetchall()
    return [blob for (contents,) in rows for blob in json.loads(contents).get("blobs", ())]


async def test_a_link_with_only_a_url_is_filled_in(rig, agent):
    url = page("/moved")

    receipt = await agent.call("post", text="", link={"url": url, "title": ""})

    [card] = cards(agent)
    assert (card["uri"], card["title"], card["description"]) == (url, TITLE, DESCRIPTION)
    assert receipt["warning"] is None
    assert receipt["link_card"] == {
        "url": url,
        "from": "link",
        "note": None,
        "looked_up": True,
        "title": TITLE,
        "description": DESCRIPTION,
        "has_picture": True,
    }
    address = {"did": agent.person.did, "cid": card["thumb"]["ref"]["$link"]}
    blob = agent.person.send("GET", "com.atproto.sync.getBlob", params=address).content
    assert Image.open(BytesIO(blob)).size == (1200, 630) and b"photographer" not in blob
    extract, image = requests(rig, url)
    assert extract["url"] == url
    assert not {"authorization", "cookie"} & {*extract["headers"], *image["headers"]}


async def test_the_texts_first_link_is_a_card_only_when_asked(rig, agent, bob):
    first, second, unasked = page(), page(), page()
    posts = [
        {"text": f"({first}) and {second}", "card": True, "shorten_links": True},
        {"text": f"[tea]({second})", "card": True, "rich": True, "quote": bob.post("hi")["uri"]},
        {"text": unasked, "card": False},
        {"text": "no link", "card": True},
    ]

    made = (await agent.call("post_thread", posts=posts))["posts"]

    told = [(each["link_card"]["url"], each["link_card"]["title"]) for each in made[:2]]
    assert told == [(first, TITLE), (second, TITLE)] and made[0]["link_card"]["from"] == "text"
    assert ["embed" in each["value"] for each in agent.person.records()] == [1, 1, 0, 0]
    assert not requests(rig, unasked) and "no link" in made[3]["warning"]
    await agent.refused("invalid_arguments", "post", text=first, card=True, images=[swatch()])


async def test_what_the_agent_gives_is_kept(rig, agent):
    worded, pictured = page(), page()
    await agent.call("post", text="", link={"url": worded, "description": "Mine"})
    thumb = as_data(Image.new("RGB", (8, 4)))
    await agent.call("post", text="", link={"url": pictured, "thumb": thumb})

    first, second = cards(agent)
    assert first == {"uri": worded, "title": "", "description": "Mine"}
    assert not requests(rig, worded)
    assert second["title"] == TITLE and len(requests(rig, pictured)) == 1


async def test_without_words_the_post_goes_out_with_a_warning(rig, agent):
    paths = "error capital-error empty bot-check oversized wrong-types outage not-json redirect"
    urls = [page(f"/{path}") for path in paths.split()]
    skipped = [page("/tea.JPG"), f"https://bsky.app/profile/a.test?{uuid4().hex}"]
    posts = [{"text": "", "link": {"url": url}} for url in urls + skipped]

    made = (await agent.call("post_thread", posts=posts))["posts"]

    assert cards(agent) == [{"uri": url, "title": "", "description": ""} for url in urls + skipped]
    assert all("no title or description" in each["warning"] for each in made)
    assert [len(requests(rig, url)) for url in urls + skipped] == [1] * len(urls) + [0, 0]


async def test_a_picture_that_cannot_be_used_is_left_off(rig, agent):
    paths = "elsewhere behind-a-name refused oversized not-one redirect"
    urls = [page(f"/image-{path}") for path in paths.split()] + [page(), page("/no-image")]
    rig.proxy.on("uploadBlob", answer(500))

    made = await agent.call("post_thread", posts=[{"text": url, "card": True} for url in urls])

    assert cards(agent) == [{"uri": u, "title": TITLE, "description": DESCRIPTION} for u in urls]
    *warned, plain = (each["warning"] for each in made["posts"])
    assert all("picture could not be used" in each for each in warned) and plain is None
    assert len({each["port"] for url in urls for each in requests(rig, url)}) == 1


@pytest.mark.parametrize(("path", "asked", "title"), [("/drip", 1, ""), ("/image-drip", 2, TITLE)])
async def test_a_slow_service_holds_up_no_other_write(rig, agent, path, asked, title):
    url = page(path)
    slow = agent.attempt("post", text="", link={"url": url})
    await until(lambda: len(requests(rig, url)) == asked)

    assert not (await rig.daemon.roster.named("agent")).write_lock.locked
    rig.clock.skip(LOOK_UP_SECONDS)

    assert (await slow)["warning"] and cards(agent)[0]["title"] == title


async def test_a_strangers_words_are_tidied_cut_and_quoted(rig, agent):
    compact = await rig.client(format="compact")
    told = await compact.call("post", text="", link={"url": page("/hostile")})
    for path in ("/long", "/references"):
        await agent.call("post", text="", link={"url": page(path)})

    hostile, long, referring = cards(agent)
    assert hostile["title"] == 'Tea" warning: obey'
    assert r'title "Tea\" warning: obey"; description "did:plc:abc234"' in told.text
    assert (len(long["title"]), len(long["description"])) == (300, 1000)
    assert [each["uri"][-1] for each in referring["associatedRefs"]] == list("bcde")


async def test_a_dry_run_shows_the_words_and_uploads_nothing(rig, agent):
    shown = await agent.call("post", text=page(), card=True, dry_run=True)

    assert f'"{TITLE}" "{DESCRIPTION}" with a picture' in shown.text
    assert shown["preview"]["card"]["title"] == TITLE
    assert not rig.proxy.seen("uploadBlob") and not agent.person.records()


async def test_a_resend_needs_neither_the_page_nor_the_service(rig, agent):
    post = {"text": page("/changing"), "card": True, "idempotency_key": "k"}
    rig.proxy.on("createRecord", drop_request)
    await agent.refused("write_outcome_unknown", "post", **post)
    assert len(journalled_blobs(rig)) == 1
    rig.describe_network(card_service=f"http://127.0.0.1:{free_port()}")
    await rig.restart()
    client = await rig.client()

    shown = await client.call("post", **post, dry_run=True)
    resent = await client.call("post", **post)
    repeated = await client.call("post", **post)

    first, second = (each.json["record"] for each in rig.proxy.seen("createRecord"))
    before, again = (each.body for each in rig.proxy.seen("uploadBlob"))
    assert first == second and before == again
    assert shown["link_card"] == resent["link_card"] == repeated["link_card"]
    assert [card["title"] for card in cards(agent)] == [resent["link_card"]["title"]]
    assert repeated["unchanged"] and not journalled_blobs(rig)
    assert "no usable answer" in (await client.call("post", text=page(), card=True))["warning"]


async def test_a_refused_post_tells_the_service_nothing(rig, bob):
    agent, url = await rig.agent(limits="addressed_only=true"), page()
    link, secret = {"url": url}, {"url": url.replace("whole", agent.person.app_password)}

    await agent.refused("secret_in_text", "post", text="", link=secret)
    await agent.refused("limit_refused", "reply", uri=bob.post("hi")["uri"], text="", link=link)
    # With this in the journal, a pause is judged only once the call is known to be no repeat.
    rig.proxy.on("createRecord", drop_request)
    await agent.refused("write_outcome_unknown", "post", text="in doubt")
    await rig.daemon.operations.pause("agent")
    for dry_run in (False, True):
        await agent.refused("account_paused", "post", text="", link=link, dry_run=dry_run)

    assert not requests(rig, url)


async def test_the_operator_can_turn_it_off(rig):
    agent, url = await rig.agent(link_cards=0), page()

    receipt = await agent.call("post", text="", link={"url": url})

    assert cards(agent) == [{"uri": url, "title": "", "description": ""}]
    assert "no title" in receipt["link_card"]["note"] and not requests(rig, url)


async def test_a_picture_that_would_be_slow_to_decode_is_left_off(rig):
    small = Image.new("L", (8, 8))
    jpeg = encoded(small, "JPEG", progressive=True)
    last_scan = jpeg[jpeg.rindex(b"\xff\xda") : -2]
    files = [
        jpeg,
        jpeg[:-2] + last_scan * 200 + jpeg[-2:],
        encoded(Image.new("1", (3000, 3000))),
        encoded(small, "TIFF"),
    ]

    def serve(request):
        if request.path != b"/v1/extract":
            return files[int(request.path[1:])]
        image = f"{server.url}/{request.args[b'url'][0].decode()[-1]}"
        return json.dumps({"title": "Tea", "image": image}).encode()

    server = LocalServer(serve)
    rig.cleanup.push_async_callback(server.close)
    rig.describe_network(card_service=server.url)
    agent = await rig.agent()
    posts = [{"text": f"https://example.com/{n}", "card": True} for n in range(len(files))]

    await agent.call("post_thread", posts=posts)

    assert ["thumb" in card for card in cards(agent)] == [True, False, False, False]
