"""The network as a value: every host, method name and limit comes from here."""

import tomllib
from collections.abc import Callable
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import Annotated, Any

import msgspec
from attrs import NOTHING, evolve, field, fields_dict, frozen

from at_mcp.errors import SetupError
from at_mcp.protocol import syntax
from at_mcp.util.escaping import quote

BUILT_IN = ("bluesky", "delve")
CHAT = "chat.bsky"
PICTURES_WITHOUT_GALLERY = 4
_Positive = Annotated[int, msgspec.Meta(gt=0)]


@frozen
class _Vocabulary:
    """What sets one namespace apart from the others, whoever serves it."""

    own: tuple[str, ...] = ()
    graph_namespace: str | None = None
    live_hosts: tuple[str, ...] = ()


@cache
def _vocabularies() -> dict[str, _Vocabulary]:
    text = files(__package__).joinpath("networks", "namespaces.toml").read_text("utf-8")
    return msgspec.convert(tomllib.loads(text), dict[str, _Vocabulary])


@frozen(kw_only=True)
class Network:
    """One AT Protocol network: its hosts, its namespace, its limits and what it serves."""

    name: str
    label: str
    namespace: str
    pds: str
    plc: str
    web: str
    appview_did: str
    appview_url: str
    labeler_did: str
    post_graphemes: _Positive
    post_bytes: _Positive
    jetstream: str | None = None
    # What tells a page's title, description and picture, for its link's card.
    card_service: str | None = None
    # Where videos are sent to be encoded, and the audience of tokens meant for that service.
    video_service: str | None = None
    video_did: str | None = None
    # The one host to which a poster's address may redirect.
    video_cdn: str | None = None
    # The service to which a PDS passes on direct messages.
    chat_did: str | None = None
    not_served: frozenset[str] = field(factory=frozenset)
    # The AT URIs of feeds that the network's app shows every account.
    pinned_feeds: tuple[Annotated[str, msgspec.Meta(pattern="^at://did:")], ...] = ()
    # Whether a PDS other than the network's own must pass preferences on to the AppView.
    appview_keeps_preferences: bool = False

    def nsid(self, name: str) -> str:
        """The full name of a method, collection or type in the namespace, such as `feed.post`."""
        return f"{self.namespace}.{name}"

    def local(self, nsid: str) -> str:
        """The reverse of `nsid`. A name from another namespace comes back whole."""
        return nsid.removeprefix(f"{self.namespace}.")

    def serves(self, name: str) -> bool:
        if name.startswith(f"{CHAT}.") and self.chat_did is None:
            return False
        return name not in self.not_served and all(
            name not in vocabulary.own
            for namespace, vocabulary in _vocabularies().items()
            if namespace != self.namespace
        )

    @property
    def post_pictures(self) -> int:
        """The most in one post. A gallery's lexicon allows twenty, but the app stops at ten."""
        return 10 if self.serves("embed.gallery") else PICTURES_WITHOUT_GALLERY

    @property
    def graph_namespace(self) -> str:
        """Where follows, blocks and a profile's own labels are written."""
        return _vocabularies().get(self.namespace, _Vocabulary()).graph_namespace or self.namespace

    @property
    def live_hosts(self) -> tuple[str, ...]:
        """The hosts whose streams its app is known to show as live; none if that is unknown."""
        return _vocabularies().get(self.namespace, _Vocabulary()).live_hosts


def _matching(check: Callable[[str], bool], kind: str) -> Callable[[str], str]:
    def checked(text: str) -> str:
        if not check(text):
            raise ValueError(f"must be {kind}")
        return text

    return checked


def stream_url(text: str) -> str:
    return syntax.checked_url(text, "wss", "ws")


_CHECKS: dict[str, Callable[[str], str]] = {
    "name": _matching(bool, "a name"),
    "label": _matching(bool, "a name"),
    "namespace": _matching(lambda text: syntax.is_nsid(f"{text}.feed"), "a reversed domain name"),
    "pds": syntax.service_url,
    "plc": syntax.service_url,
    "web": syntax.service_url,
    "appview_url": syntax.service_url,
    "appview_did": _matching(syntax.is_did, "a DID"),
    "labeler_did": _matching(syntax.is_did, "a DID"),
    "jetstream": stream_url,
    "card_service": syntax.service_url,
    "video_service": syntax.service_url,
    "video_cdn": syntax.service_url,
    "chat_did": _matching(syntax.is_did, "a DID"),
    "video_did": _matching(syntax.is_did, "a DID"),
}


def load_network(name_or_path: str) -> Network:
    """A built-in network, or the one in a TOML file. A file inherits no host from them."""
    name = name_or_path.strip().lower()
    source = (
        files(__package__).joinpath("networks", f"{name}.toml")
        if name in BUILT_IN
        else Path(name_or_path).expanduser()
    )
    try:
        return _parse(tomllib.loads(source.read_text("utf-8-sig")))
    except OSError as error:
        raise SetupError(
            f"The network must be {', '.join(BUILT_IN)} or the path of a TOML file; "
            f"{quote(name_or_path)}: {error.strerror}."
        ) from None
    except (ValueError, msgspec.ValidationError) as error:
        raise SetupError(f"The network file {source} is not valid: {error}.") from None


def _parse(table: dict[str, Any]) -> Network:
    keys = fields_dict(Network)
    if unknown := [key for key in table if key not in keys]:
        raise ValueError(f"{quote(unknown[0])} is not one of the keys {', '.join(keys)}")
    if missing := [key for key in keys if key not in table and keys[key].default is NOTHING]:
        raise ValueError(f"it lacks {', '.join(missing)}, and a network file inherits nothing")
    if ("video_service" in table) != ("video_did" in table):
        raise ValueError("video_service and video_did go together")
    for key, value in table.items():
        if key in _CHECKS and isinstance(value, str):
            try:
                table[key] = _CHECKS[key](value.strip())
            except ValueError as error:
                raise ValueError(f"{key} {error}") from None
    network = msgspec.convert(table, Network)
    return evolve(network, not_served=frozenset(map(network.local, network.not_served)))
