"""`doctor --deep`: what it tries, that it changes nothing, and what its report may hold."""

import json
import sqlite3
import subprocess
import sys
from contextlib import closing

from attrs import evolve
from twisted.internet.task import LoopingCall
from twisted.internet.threads import deferToThread

from at_mcp.admin.checkup.running import Checkup
from at_mcp.service import CATALOGUE
from at_mcp.social.pages import Page
from at_mcp.toolkit.catalogue import Catalogue
from at_mcp.toolkit.declaration import Family, Tool
from support.jetstream import Bridge
from support.pictures import encoded, noise
from support.processes import at_mcp, environment_of
from support.proxy import answer, rewrite

MARKER = "zq7marker"
ACTOR = CATALOGUE.tools["get_followers"].arguments
FAULTY = """
from at_mcp.accounts.call import Call
from at_mcp.cli.main import main

async def ready(call):
    raise KeyError(call.did)

Call.ready = ready
main()
"""


def populate(rig, bob):
    """An account with something for every read to find, and the marker in all of it."""
    person = rig.add(MARKER, rig.network.person().permit_messages().allow_incoming())
    person.create("app.bsky.actor.profile", "self", displayName=MARKER)
    person.follow(bob)
    images = [{"alt": MARKER, "image": bob.upload(encoded(noise("RGB", (8, 8))))}]
    bob.post(f"news {MARKER}", embed={"$type": "app.bsky.embed.images", "images": images})
    bob.mention(person, MARKER)
    bob.message(person, MARKER)
    listed = person.create(
        "app.bsky.graph.list", name=MARKER, purpose="app.bsky.graph.defs#curatelist"
    )
    person.create("app.bsky.graph.starterpack", name=MARKER, list=listed["uri"])
    feeds = person.query("app.bsky.feed.getFeedGenerators", feeds=rig.network.services["feed_uri"])
    rig.proxy.on("getSuggestedFeeds", answer(200, feeds))
    rig.network.settle()
    return person


def upstream(person):
    return (
        person.query("com.atproto.sync.getLatestCommit", did=person.did),
        person.query("app.bsky.actor.getPreferences"),
        person.query("app.bsky.notification.getUnreadCount"),
        [each["unreadCount"] for each in person.chat("listConvos")["convos"]],
    )


def filled_tables(rig):
    [path] = rig.settings.state_dir.glob("*.sqlite*[!lm]")
    with closing(sqlite3.connect(path)) as state:
        names = [
            name
            for [name] in state.execute(
                "SELECT name FROM sqlite_master WHERE rootpage AND type = 'table'"
            )
        ]
        return {name for name in names if state.execute(f"SELECT 1 FROM {name}").fetchone()}


def assert_anonymous(finished, rig, *people):
    private = [MARKER, "did:", "at://", "localhost", "127.0.0.1", "eyJ", str(rig.directory)]
    private += [word for each in people for word in (each.handle, each.app_password)]
    assert [word for word in private if word in finished.out + finished.err] == []


async def test_it_tries_everything_without_a_daemon_and_changes_nothing(rig, bob):
    person, bridge = populate(rig, bob), Bridge(rig)
    rig.describe_network(name=MARKER, label=MARKER, jetstream=bridge.url("v1"))
    rig.configure(limits="messages=reply")
    chatter = LoopingCall(bridge.mention, person, text=MARKER)
    chatter.start(0.1)
    rig.cleanup.callback(chatter.stop)
    before = upstream(person)

    finished = await at_mcp(rig, "doctor", "--deep", MARKER, "--json")

    verdicts = {each["check"]: each["verdict"] for each in finished.json["checks"]}
    reads = {name for name, tool in CATALOGUE.tools.items() if tool.read_only}
    assert verdicts.keys() == reads | {"login", "stream", "card", "video", "chat"}
    assert {step: verdict for step, verdict in verdicts.items() if verdict != "ok"} == {
        "get_inbox": "skip",
        "get_invite_codes": "skip",
        "get_membership": "skip",
        # The reference AppView does not implement these.
        "get_suggested_follows": "warn",
        "get_suggested_starter_packs": "warn",
        "get_trends": "warn",
    }
    assert f"{len(verdicts)}/{len(verdicts)} chat" in finished.err
    assert upstream(person) == before
    posted = {each.method for each in rig.proxy.seen() if each.request.method != b"GET"}
    assert posted == {"com.atproto.server.createSession"}
    assert filled_tables(rig) == {"facts", "outbox_size", "sessions"}
    assert_anonymous(finished, rig, person, bob)


async def test_it_reports_what_is_broken_through_the_daemon_and_repeats_none_of_it(rig, bob):
    person = populate(rig, bob)
    nowhere = f"{rig.proxy.url}/{MARKER}"
    rig.describe_network(card_service=nowhere, jetstream=nowhere.replace("http", "ws"))
    await rig.start()
    rig.proxy.on("getTimeline", rewrite(lambda page: page["feed"].append({"post": MARKER})))
    rig.proxy.on("getBlocks", answer(200, {"blocks": MARKER}))
    rig.proxy.on("getMutes", answer(400, {"error": MARKER, "message": person.handle}))
    rig.proxy.on("getFollowers", answer(400, {"error": "InvalidRequest", "message": MARKER}))
    rig.proxy.on("getServiceAuth", answer(200, {"token": MARKER}))

    finished = await at_mcp(rig, "doctor", "--deep", MARKER, code=1)

    rows = [line.split(maxsplit=3) for line in finished.out.splitlines()]
    failed = {row[1]: row[3] for row in rows if row[:1] == ["FAIL"]}
    assert failed["get_timeline"].endswith("some items could not be read (1)")
    assert failed["get_blocks"] == "response_unreadable"
    assert failed["get_mutes"] == "upstream_rejected, HTTP 400"
    assert failed["get_followers"] == "upstream_rejected, HTTP 400, InvalidRequest"
    assert {"stream", "card", "video"} <= failed.keys()
    assert ["skip", "chat", "-", "it is turned off"] in rows
    assert not [each for each in rig.proxy.seen() if each.method.startswith("chat.")]
    assert_anonymous(finished, rig, person, bob)


async def test_a_refused_login_ends_it(rig, bob):
    rig.add(person=bob, password=MARKER)

    finished = await at_mcp(rig, "doctor", "--deep", "agent", "--json", code=1)

    [check] = finished.json["checks"]
    assert (check["check"], check["code"]) == ("login", "account_authentication_failed")
    assert_anonymous(finished, rig, bob)


async def test_a_fault_of_our_own_is_shown_by_its_kind_and_place_alone(rig, bob):
    rig.add(MARKER, bob)
    command = [sys.executable, "-c", FAULTY, "doctor", "--deep", MARKER]

    done = await deferToThread(
        subprocess.run, command, env=environment_of(rig), capture_output=True, text=True, timeout=60
    )

    assert [word for word in (MARKER, bob.did, "Traceback") if word in done.stderr] == []
    assert done.returncode == 1 and "KeyError at accounts/identity.py:" in done.stderr


async def test_a_new_read_is_found_and_held_to_its_schema(rig, bystander):
    @Tool.read()
    async def get_numbers(call, arguments: ACTOR) -> Page[int]:
        return Page(count=1, items=[arguments.actor])

    rig.add(person=bystander)
    await rig.start()
    toolbox = evolve(rig.daemon.toolbox, catalogue=Catalogue([Family("new", [get_numbers])]))
    checkup = Checkup(toolbox, rig.daemon.inbound, await rig.daemon.roster.named("agent"))

    assert "get_numbers" in (await checkup.answer(None, {}))["steps"]
    check = (await checkup.answer("get_numbers", {}))["check"]
    assert (check["verdict"], check["schema_path"]) == ("FAIL", "properties/items/items/type")
    assert bystander.did not in json.dumps(check)
