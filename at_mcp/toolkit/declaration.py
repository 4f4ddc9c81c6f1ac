"""
A tool is declared once, on its handler.

The function's name is the tool's, its docstring is what a model reads, and its annotations
give the input and output schemas:

    @Tool.read(text=ACCOUNTS.text)
    async def get_followers(call: Call, arguments: AccountPageArguments) -> Page[Profile]:
        '''Who follows an account.'''

A read's handler is given a `Call`, which has no way to write; a write's is given a `WriteCall`.
"""

from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from importlib.util import find_spec
from typing import Any, Self, TypedDict, Unpack

from attrs import frozen

from at_mcp.accounts.call import Call
from at_mcp.accounts.grants import Scope
from at_mcp.accounts.writing import WriteCall
from at_mcp.errors import Code
from at_mcp.protocol.network import Network
from at_mcp.social.text import Text
from at_mcp.xrpc.client import Blob

ReadHandler = Callable[[Call, Any], Awaitable[Any]]
WriteHandler = Callable[[WriteCall, Any], Awaitable[Any]]


@frozen
class Pictures:
    """A result that is shown and not structured: hosts drop images that come with structure."""

    text: Text
    images: list[Blob]


class ToolOptions(TypedDict, total=False):
    """What a tool may declare beside its handler."""

    # Renders (result, arguments) for a model. Without it, the text is the result's JSON.
    text: Callable[[Any, Any], Text]
    # Takes the place of `text` in the compact format. A `Listing` needs none.
    compact: Callable[[Any, Any], Text]
    # Renders the result of a call with `dry_run`, in every format.
    preview: Callable[[Any, Any], Text]
    # Part of an agent's ordinary day.
    core: bool
    # Spends the write quota.
    publishes: bool
    # A write that takes its own turn, after slow work such as uploads. Others run wholly in turn.
    prepares: bool
    # A write that, called twice alike, does its thing twice.
    repeats: bool
    # A read whose result stays structured in every format.
    always_structured: bool
    # Answers without a session, and for a disconnected account.
    local: bool
    # Needs a running account, but starts without waiting for a session.
    offline: bool
    # Unlisted and refused unless the grant, the account and the network allow direct messages.
    messages: bool
    # A method or record type. Where the network lacks it, the tool is unlisted and refused.
    needs: str
    # The code of that refusal, instead of `not_served`.
    unserved: Code
    # A package of an extra. Where it is not installed, the tool is unlisted and refused.
    imports: str
    # It is called again and again to wait, so an `unchanged` answer is not noted.
    polled: bool
    # For the reference page: why this is tested against a stub, not the reference network.
    stubbed: str


@frozen
class Tool:
    """A handler, and what is declared of it. All else about a tool derives from these."""

    handler: Callable[[Any, Any], Awaitable[Any]]
    read_only: bool
    destructive: bool
    options: ToolOptions

    @classmethod
    def read(cls, **options: Unpack[ToolOptions]) -> Callable[[ReadHandler], Self]:
        return partial(cls, read_only=True, destructive=False, options=options)

    @classmethod
    def write(cls, **options: Unpack[ToolOptions]) -> Callable[[WriteHandler], Self]:
        """Changes something, and destroys nothing."""
        return partial(cls, read_only=False, destructive=False, options=options)

    @classmethod
    def manage(cls, **options: Unpack[ToolOptions]) -> Callable[[WriteHandler], Self]:
        """Removes, hides or overrides something."""
        return partial(cls, read_only=False, destructive=True, options=options)

    @property
    def name(self) -> str:
        return self.handler.__name__

    @property
    def title(self) -> str:
        return self.name.replace("_", " ").capitalize()

    @property
    def scope(self) -> Scope:
        return "read" if self.read_only else "manage" if self.destructive else "write"

    @property
    def publishes(self) -> bool:
        return self.options.get("publishes", False)

    @property
    def needs_messages(self) -> bool:
        return self.options.get("messages", False)

    def served_by(self, network: Network) -> bool:
        lacks_chat = self.needs_messages and network.chat_did is None
        return network.serves(self.options.get("needs", "")) and not lacks_chat

    @property
    def installed(self) -> bool:
        return "imports" not in self.options or find_spec(self.options["imports"]) is not None

    @property
    def summary(self) -> str:
        """It may hold fields such as `{network.post_graphemes}`."""
        return " ".join((self.handler.__doc__ or "").split())

    @property
    def description(self) -> str:
        if self.read_only:
            return self.summary
        return f"{self.summary} Spends {'' if self.publishes else 'no '}write quota."

    @property
    def arguments(self) -> type:
        declared: type = self.handler.__annotations__["arguments"]
        return declared

    @property
    def result(self) -> Any:
        return self.handler.__annotations__["return"]


@frozen
class Family:
    """Tools that belong together. A grant's tool set can ask for them by this public name."""

    name: str
    tools: Sequence[Tool]
