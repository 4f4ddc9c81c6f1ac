"""Web links and short references, both ways: from a record, and back to it."""

import re
from urllib.parse import unquote

from at_mcp.protocol.network import Network
from at_mcp.protocol.syntax import AtUri, is_actor, is_handle, is_record_key, is_tid, tidy_actor

_PROFILE_PAGES = {"post": "feed.post", "lists": "graph.list", "feed": "feed.generator"}
_PAGE_OF = {collection: page for page, collection in _PROFILE_PAGES.items()}
_POST = ".feed.post"
_STARTER_PACK = "graph.starterpack"
_BEFORE_HOST = re.compile(r"\A(?:https?://)?(?:www\.)?", re.IGNORECASE | re.ASCII)
# Models lend a reference parts of a URI or a link, and copy the punctuation around it.
_SHORT_REFERENCE = re.compile(
    r"""[`"'(\[]*+ (?:at://)? (?P<actor>[^/]++) /(?:post/)? (?P<key>[\w.:~-]++) /? [`"')\].,]*+""",
    re.VERBOSE | re.IGNORECASE | re.ASCII,
)


def profile_link(network: Network, did: str, handle: str | None = None) -> str:
    return f"{network.web}/profile/{handle_or_did(did, handle)}"


def record_link(network: Network, uri: str, handle: str | None = None) -> str | None:
    """The link that the app would share, or None for a record that has no page."""
    parts = uri.split("/")
    if len(parts) != 5:
        return None
    did, collection, key = parts[2], network.local(parts[3]), parts[4]
    if collection == _STARTER_PACK:
        return f"{network.web}/start/{did}/{key}"
    if collection == "labeler.service":
        return profile_link(network, did, handle)
    if collection not in _PAGE_OF:
        return None
    name = handle_or_did(did, handle) if collection == "feed.post" else did
    return f"{network.web}/profile/{name}/{_PAGE_OF[collection]}/{key}"


def short_reference(uri: str, handle: str | None = None) -> str:
    """
    A post as `handle/rkey`, with the DID where the handle is unknown or invalid.

    Any other record keeps its `uri`. So does a post whose key would be read as a misspelling of
    another's, or its author could show one post and have the other reposted.
    """
    match uri.split("/"):
        case ["at:", "", did, kind, key] if kind.endswith(_POST) and _tidy_key(key) == key:
            return f"{handle_or_did(did, handle)}/{key}"
    return uri


def is_post(uri: str) -> bool:
    return uri.rpartition("/")[0].endswith(_POST)


def _tidy_key(key: str) -> str:
    tidied = key.lower().rstrip(".")
    return tidied if tidied != key and is_tid(tidied) else key


def handle_or_did(did: str, handle: str | None) -> str:
    return handle if handle and handle != "handle.invalid" and is_handle(handle) else did


def read_short_reference(network: Network, text: str, any_key: bool = False) -> AtUri | None:
    """
    The post that `handle/rkey` or `did/rkey` names. None if `text` is something else.

    A handle is also a host, so without `any_key` only a TID tells this from a link.
    """
    if not (match := _SHORT_REFERENCE.fullmatch(text)):
        return None
    actor, key = tidy_actor(match["actor"]), _tidy_key(match["key"])
    if not is_tid(key) and (
        not any_key or "://" in text or f".{actor}/".endswith(f".{_place(network.web)}")
    ):
        # An AT URI of a collection, or one of the app's pages or short links.
        return None
    well_formed = is_actor(actor) and is_record_key(key)
    return AtUri(actor, network.nsid("feed.post"), key) if well_formed else None


def is_link(text: str) -> bool:
    return "/" in without_query(text) and not text.startswith(("at://", "did:"))


def read_link(network: Network, link: str) -> AtUri:
    """
    What a pasted link shows; for a profile, an `AtUri` with no collection.

    Raises `ValueError` with the rest of a sentence about the link.
    """
    site, page = _place(network.web), _place(link)
    if not page.lower().startswith(site.lower()):
        raise ValueError(f"is not a link to {network.web} (open a short link to get the full one)")
    # A did:web holds escapes of its own.
    parts = [
        part if part.startswith("did:") else unquote(part)
        for part in page[len(site) :].split("/")
        if part
    ]
    match [part.lower() for part in parts]:
        case ["profile", _, kind, _, *_] if kind in _PROFILE_PAGES:
            shown = AtUri(tidy_actor(parts[1]), network.nsid(_PROFILE_PAGES[kind]), parts[3])
        case ["start" | "starter-pack", _, _, *_]:
            shown = AtUri(tidy_actor(parts[1]), network.nsid(_STARTER_PACK), parts[2])
        case ["profile", _, *rest] if not rest or rest[0] not in _PROFILE_PAGES:
            shown = AtUri(tidy_actor(parts[1]))
        case _:
            raise ValueError("is not a link to a profile, post, list, feed or starter pack")
    if not is_actor(shown.authority) or (shown.collection and not is_record_key(shown.key)):
        raise ValueError("is a link with a malformed handle or key")
    return shown


def without_query(address: str) -> str:
    """A link or an AT URI, less any query, fragment and final slash."""
    return re.split("[?#]", address, maxsplit=1)[0].rstrip("/")


def _place(link: str) -> str:
    """`host/path/`."""
    return _BEFORE_HOST.sub("", without_query(link)) + "/"
