"""`--only` and `--deny`: from the command, through the grants file, to what a client can do."""

import json

import pytest
import pytest_twisted
from attrs import evolve, fields_dict

from at_mcp.accounts.grants import Grant, GrantFile
from at_mcp.cli.main import execute
from at_mcp.endpoint.instructions import instructions
from at_mcp.errors import SetupError
from at_mcp.service import CATALOGUE
from at_mcp.toolkit.catalogue import SIDE_DOORS, Catalogue
from at_mcp.toolkit.declaration import Family
from support.network import on_the_fake
from support.rig import tool_call

network = on_the_fake


@pytest_twisted.async_fixture()
async def person(rig):
    person = rig.add()
    await rig.start()
    return person


@pytest.fixture
def command(rig, person, monkeypatch, capsys):
    for name, value in rig.environment.items():
        monkeypatch.setenv(name, value)

    def command(*words, code=0):
        assert execute(words, "at-mcp") == code
        printed = capsys.readouterr()
        return printed.err if code else printed.out

    return command


@pytest.fixture
def issue(command):
    def issue(*words):
        headers = json.loads(command("connection", "agent", "--json", *words))["mcp"]["headers"]
        [bearer] = (each["value"] for each in headers if each["name"] == "authorization")
        return bearer.removeprefix("Bearer ")

    return issue


def stored(rig, token):
    return GrantFile(rig.settings.grants_file, CATALOGUE.tool_set).find(token)


async def test_a_denied_tool_is_unlisted_and_refused_with_its_whole_batch(rig, person, issue):
    token = issue("--deny", " Delete_Post, lists", "--deny", "block")
    agent = await rig.client(token)
    made = await agent.call("post", text="stays")

    gone = {tool.name for tool in CATALOGUE.tool_set("delete_post,lists,block")}
    assert (await (await rig.client()).tools()).keys() - (await agent.tools()).keys() == gone
    batch = [tool_call("post", text="never"), tool_call("delete_post", 2, uri=made["uri"])]
    response = await rig.post(token, batch)
    assert (response.code, (await response.json())["error"]) == (403, "out_of_scope")
    assert [each["uri"] for each in person.records()] == [made["uri"]]


async def test_only_narrows_a_scope_and_is_listed_as_it_is(rig, issue, command):
    token = issue(
        *("--name", " night  shift", "--host", "codex", "--scope", "write"),
        *("--only", "reactions,bookmark", "--deny", "repost"),
    )

    listed = await (await rig.client(token)).tools()
    assert listed.keys() == {"get_likes", "get_reposted_by", "like", "bookmark"}
    assert command("grants").split()[-5:] == ["night", "shift", "reactions,bookmark", "repost", "-"]
    told = instructions(CATALOGUE, rig.settings.network, stored(rig, token), "full")
    assert "may use only: get_likes, get_reposted_by, like, bookmark." in told
    assert "not listed here" not in told

    [grant] = (await rig.daemon.operations.ask("grants", name="agent"))["grants"]
    assert grant["name"] == "night shift" and "digest" not in grant
    await rig.daemon.operations.ask("revoke", id=grant["id"])
    assert (await rig.post(token, tool_call("get_likes"))).code == 401


async def test_a_mistake_issues_nothing(command):
    for words, code, said in [
        (("--deny", "delete_posts"), 2, "(is it delete_post?)"),
        (("--only", " , "), 2, "not one of"),
        (("--name", "a\x1b[2J"), 2, "printable"),
        (("--scope", "write", "--only", "like,mute"), 1, "mute needs --scope manage"),
        (("--scope", "read", "--only", "posting"), 1, "no tool"),
    ]:
        assert said in command("connection", "agent", *words, code=code)
    assert "no grants" in command("grants")


async def test_one_tool_does_not_do_a_denied_ones_work(rig, person, issue):
    parent = (await (await rig.client()).call("post", text="first"))["uri"]
    thread = [{"text": "one"}, {"text": "two"}]
    for words, tool, arguments in [
        ("--deny ack_inbox", "reply", {"uri": parent, "text": "hi", "Ack": "true"}),
        ("--only reply", "reply", {"uri": parent, "text": "hi", "ack": True, "dry_run": True}),
        ("--deny reply", "post_thread", {"posts": thread, "reply_to": parent}),
        ("--deny post", "post_thread", {"posts": thread, "reply_to": ""}),
        ("--deny add_to_list", "create_starter_pack", {"name": "a", "actors": [person.did]}),
    ]:
        agent = await rig.client(issue(*words.split()))
        refusal = await agent.refused("invalid_arguments", tool, **arguments)
        assert "this grant may not use" in refusal.text
    assert len(person.records()) == 1

    await (await rig.client(issue("--only", "post_thread"))).call("post_thread", posts=thread)
    token = issue("--deny", "inbox")
    await (await rig.client(token)).call("reply", uri=parent, text="hi", ack=False)
    assert len(person.records()) == 4
    told = instructions(CATALOGUE, rig.settings.network, stored(rig, token), "full")
    assert "may not use: get_inbox, ack_inbox.\n- reply cannot be given ack." in told


async def test_a_later_versions_tool_is_let_in_by_neither(rig, issue):
    async def applaud(call, arguments): ...

    new = evolve(CATALOGUE.tools["like"], handler=applaud)
    later = Catalogue(
        Family(each.name, [*each.tools, new]) if each.name == "reactions" else each
        for each in CATALOGUE.families
    )

    assert later.permits(stored(rig, issue("--deny", "like")), new)
    for flag in ("--only", "--deny"):
        assert not later.permits(stored(rig, issue(flag, "reactions")), new)


@pytest.mark.parametrize("name", ["delete_posts", "Like", "like,follow"])
async def test_a_denial_that_is_miswritten_by_hand_opens_nothing(rig, name):
    token = rig.grant(deny=(name,))
    with pytest.raises(SetupError, match=name):
        stored(rig, token)


def test_the_names_are_unambiguous_and_the_doors_exist():
    assert not CATALOGUE.tools.keys() & {family.name for family in CATALOGUE.families}
    assert not CATALOGUE.permits(Grant(id="", scope="manage", only=()), CATALOGUE.tools["like"])
    for door in SIDE_DOORS:
        assert door.argument in fields_dict(CATALOGUE.tools[door.tool].arguments)
        assert CATALOGUE.tools[door.leads_to].scope == CATALOGUE.tools[door.tool].scope
