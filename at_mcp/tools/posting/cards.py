"""
Link cards, and filling one in from the network's card service.

The page is never fetched, since a stranger often chose the link. All that the service says of it
is that stranger's too.
"""

import re
from collections.abc import Callable
from urllib.parse import quote, urlsplit

from attrs import evolve, field, frozen

from at_mcp.accounts.call import Call
from at_mcp.errors import CallError
from at_mcp.protocol.network import Network
from at_mcp.protocol.records import is_cid
from at_mcp.protocol.syntax import Json, is_at_uri
from at_mcp.social.fields import child
from at_mcp.tools.shared.pictures import SMALL_PICTURE_BYTES, shrink_picture
from at_mcp.util import codec
from at_mcp.util.deferreds import OutOfTime, Pending
from at_mcp.util.escaping import defuse
from at_mcp.xrpc.client import Blob, Host

LOOK_UP_SECONDS = 3
_UPLOAD_SECONDS = 3
# What a card must leave of the call's deadline, for the post itself.
_SPARE_SECONDS = 6
_MAX_ANSWER_BYTES = 200_000
_MAX_TITLE, _MAX_DESCRIPTION = 300, 1000
_MAX_REFERENCES, _LONGEST_CID = 4, 100
# Well under what a card may have, since the journal holds it while its post is in doubt.
_PICTURE_BYTES = 300_000
_PICTURE_MEGAPIXELS = 5
_PICTURE_PATH = re.compile(r"\.(avif|bmp|gif|hei[cf]|ico|jpe?g|png|svg|tiff?|webp)\Z", re.I)
_STARTER_PACK_PATHS = ("/start/", "/starter-pack/")
_BOT_CHECK = re.compile(
    r"(just a moment|attention required! \| cloudflare|access denied|are you a robot|robot check"
    r"|making sure you.re not a bot|vercel security checkpoint|client challenge)[.…!?]*",
    re.I,
)


@frozen
class Card:
    """
    A link card on its way into a post.

    `thumb` is a blob's reference, and `picture` that blob if it was looked up. `warning` is always
    in our own words.
    """

    url: str
    title: str = ""
    description: str = ""
    thumb: Json | None = None
    references: list[Json] = field(factory=list)
    picture: Blob | None = None
    looked_up: bool = False
    warning: str | None = None

    def embed(self, network: Network) -> Json:
        card: Json = {"uri": self.url, "title": self.title, "description": self.description}
        if self.thumb is not None:
            card["thumb"] = self.thumb
        if self.references:
            card["associatedRefs"] = self.references
        return {"$type": network.nsid("embed.external"), "external": card}


def card_in(post: Json) -> Json:
    """The card in a post's record, which is empty if there is none."""
    embed = child(post, "embed")
    return child(child(embed, "media") or embed, "external")


async def filled_in(call: Call, card: Card, upload: Callable[[Blob], Pending[Json]]) -> Card:
    """`card` with what the service knows of its page, unless it has words. This never fails."""
    service = call.network.card_service
    if card.title or card.description or not (service and call.runtime.settings.link_cards):
        return card
    if not _is_a_page(call.network, card.url):
        return _bare(card, "A link to a picture or into the app is not looked up")
    deadline, until = call.deadline, call.now() + LOOK_UP_SECONDS
    try:
        asking = _ask(call, service, card.url)
        answer = await deadline.within(LOOK_UP_SECONDS, asking, _SPARE_SECONDS)
    except OutOfTime:
        return _bare(card, "The card service did not answer in time")
    except (CallError, ValueError):
        return _bare(card, "The card service gave no usable answer")
    if not (card := _with_words(card, answer)).looked_up or card.thumb or not answer.get("image"):
        return card
    try:
        fetching = _picture(call, Host.on_origin(service, str(answer["image"])))
        picture = await deadline.within(until - call.now(), fetching, _SPARE_SECONDS)
        thumb = await deadline.within(_UPLOAD_SECONDS, upload(picture), _SPARE_SECONDS)
    except (CallError, ValueError):
        warning = "The page's picture could not be used, so the card has none."
        return evolve(card, warning=f"{card.warning or ''} {warning}".strip())
    return evolve(card, thumb=thumb, picture=picture)


def _bare(card: Card, why: str) -> Card:
    return evolve(card, warning=f"{why}, so the card has no title or description.")


def _is_a_page(network: Network, url: str) -> bool:
    """Whether the app would ask about it."""
    try:
        parts = urlsplit(url)
    except ValueError:
        return True
    if parts.netloc.lower() == urlsplit(network.web).netloc:
        return parts.path.startswith(_STARTER_PACK_PATHS)
    return not _PICTURE_PATH.search(parts.path)


async def _ask(call: Call, service: str, url: str) -> Json:
    host = Host(f"{service}/v1/extract?url={quote(url, safe='')}")
    answer = codec.decode((await call.runtime.xrpc.download(host, _MAX_ANSWER_BYTES)).data)
    if not isinstance(answer, dict):
        raise ValueError("not an object")
    return answer


def _with_words(card: Card, answer: Json) -> Card:
    title = _tidy(answer.get("title"), _MAX_TITLE)
    description = _tidy(answer.get("description"), _MAX_DESCRIPTION)
    if answer.get("error") or answer.get("Error"):
        return _bare(card, "The card service could not read the page")
    if _BOT_CHECK.fullmatch(title):
        return _bare(card, "The card service met a check for bots in place of the page")
    if not (title or description):
        card = _bare(card, "The card service found no words on the page")
    references = _references(answer.get("associated_refs"))
    return evolve(card, title=title, description=description, references=references, looked_up=True)


def _tidy(words: object, limit: int) -> str:
    """On one line, and without the characters that hide or reorder text."""
    line = " ".join(words.split())[:limit] if isinstance(words, str) else ""
    return "".join(each for each in line if defuse(each) == each).strip()


def _references(given: object) -> list[Json]:
    """A malformed one would have the PDS refuse the whole post."""
    references = []
    for each in given if isinstance(given, list) else ():
        match each:
            case {"uri": str(uri), "cid": str(cid)} if len(cid) <= _LONGEST_CID:
                if uri.count("/") == 4 and is_at_uri(uri) and is_cid(cid):
                    references.append({"uri": uri, "cid": cid})
    return references[:_MAX_REFERENCES]


async def _picture(call: Call, host: Host) -> Blob:
    source = await call.runtime.xrpc.download(host, SMALL_PICTURE_BYTES)
    picture = await shrink_picture(call, source.data, _PICTURE_BYTES, _PICTURE_MEGAPIXELS)
    if not isinstance(picture, Blob):
        raise ValueError(picture)
    return picture
