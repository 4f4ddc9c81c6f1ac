"""What holds for any tool, however it is written."""

import sys

import pytest
from attrs import frozen

from at_mcp.accounts.call import Call, Caller
from at_mcp.accounts.grants import Grant
from at_mcp.accounts.repository import Repository
from at_mcp.accounts.writing import WriteCall
from at_mcp.protocol.methods import Method
from at_mcp.protocol.records import Write
from at_mcp.service import CATALOGUE
from at_mcp.toolkit.argument_types import NoArguments
from at_mcp.toolkit.catalogue import Catalogue, OutOfScope
from at_mcp.toolkit.declaration import Family, Tool
from support.clockwork import Clockwork, now_or_never

POST = "app.bsky.feed.post"


@frozen
class Done:
    pass


def invoke(world, tool, scope="manage"):
    with Caller(Grant(id="test", scope=scope)).answering() as caller:
        return now_or_never(
            world.toolbox.invoke(tool, {}, lambda: world.roster.named("a0"), caller)
        )


@pytest.fixture
def world(tmp_path):
    world = Clockwork(tmp_path, notifications=False, write_limit=2)
    yield world
    world.stop()


async def careless(call: WriteCall, arguments: NoArguments) -> Done:
    repository = Repository(call)
    await repository.apply([Write(repository.uri(POST), {"text": each}) for each in "ab"])
    return Done()


def test_a_read_cannot_write(world, logged):
    assert invoke(world, Tool.read()(careless)).error.code.name == "failed"
    assert world.pds.records == {}
    logged.clear()


def test_a_write_that_declares_no_quota_spends_it_all_the_same(world):
    tool = Tool.write()(careless)
    assert invoke(world, tool).error is None
    assert invoke(world, tool).error.code.name == "write_quota_exhausted"
    assert world.asked.count("applyWrites") == 1 and len(world.pds.records) == 2


def test_the_toolbox_checks_the_scope_for_every_front(world):
    with pytest.raises(OutOfScope, match="careless needs a write grant, and this one is read"):
        invoke(world, Tool.write()(careless), "read")
    assert world.pds.records == {}


def test_a_method_of_another_namespace_keeps_its_name_and_goes_to_its_service(world):
    method = Method.pds("chat.bsky.convo.sendMessage").via("did:web:chat.test#bsky_chat")

    async def send(call: WriteCall, arguments: NoArguments) -> Done:
        await call.procedure(method, {})
        return Done()

    invoke(world, Tool.write()(send))
    request = world.last_request
    assert request.url.endswith("/xrpc/chat.bsky.convo.sendMessage")
    assert request.headers["atproto-proxy"] == "did:web:chat.test#bsky_chat"


def test_a_familys_name_is_the_one_that_it_declares():
    async def look(call: Call, arguments: NoArguments) -> Done: ...

    tool = Tool.read()(look)
    assert Catalogue([*CATALOGUE.families, Family("optics", [tool])]).tool_set("optics") == [tool]


def test_every_declared_tool_is_in_its_family():
    modules = [each for name, each in sys.modules.items() if name.startswith("at_mcp.tools.")]
    declared = {each.name for m in modules for each in vars(m).values() if isinstance(each, Tool)}
    assert declared == CATALOGUE.tools.keys()
