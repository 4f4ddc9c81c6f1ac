"""Drafts: posts and threads that an account keeps unpublished."""

from attrs import field, frozen
from msgspec import UNSET, UnsetType

from at_mcp.network import Network
from at_mcp.records.gates import quotes_word, reply_words
from at_mcp.syntax import Json
from at_mcp.views.account_text import field_text
from at_mcp.views.answers import child, children, required, string, strings
from at_mcp.views.bounds import abridged_text, bounded
from at_mcp.views.pages import Listing
from at_mcp.views.text import Text, address, counted, fenced, join, lines, say


@frozen
class DraftFile:
    """A picture or video, whose file stays on the device that chose it."""

    alt: str | None


@frozen(kw_only=True)
class DraftPost:
    text: str
    images: list[DraftFile]
    videos: list[DraftFile]
    link: str | None
    quote: str | None


@frozen(kw_only=True)
class Draft:
    """`text` is that of the first of `posts`."""

    id: str = ""
    text: str = ""
    posts: list[DraftPost] = field(factory=list)
    langs: list[str] = field(factory=list)
    reply_rule: list[str] | None = None
    quotes: str | None = None
    device_name: str | None = None
    created_at: str | None = None
    updated_at: str | None = None
    abridged: bool | UnsetType = UNSET


@bounded
def draft_of(network: Network, view: Json) -> Draft:
    draft = child(view, "draft")
    posts = [_post(each) for each in children(draft, "posts")]
    return Draft(
        id=required(view, "id"),
        text=posts[0].text if posts else "",
        posts=posts,
        langs=strings(draft, "langs"),
        reply_rule=reply_words(network, draft.get("threadgateAllow")),
        quotes=quotes_word(network, draft.get("postgateEmbeddingRules")),
        device_name=string(draft, "deviceName"),
        created_at=string(view, "createdAt"),
        updated_at=string(view, "updatedAt"),
    )


def _post(post: Json) -> DraftPost:
    pictures = children(post, "embedImages") + children(child(post, "embedGallery"), "items")
    card = next(iter(children(post, "embedExternals")), {})
    quoted = next(iter(children(post, "embedRecords")), {})
    return DraftPost(
        text=string(post, "text") or "",
        images=[DraftFile(string(each, "alt")) for each in pictures],
        videos=[DraftFile(string(each, "alt")) for each in children(post, "embedVideos")],
        link=string(card, "uri"),
        quote=string(child(quoted, "record"), "uri"),
    )


def _draft_text(draft: Draft) -> Text:
    heading = [field_text(say("id"), draft.id), field_text(say("saved"), draft.updated_at)]
    return lines(
        join(" ", heading),
        join("\nthen:\n", map(_post_text, draft.posts)),
        abridged_text(draft.abridged, is_record=False),
    )


def _post_text(post: DraftPost) -> Text:
    media = [
        counted(len(post.images), "picture", "pictures"),
        counted(len(post.videos), "video", "videos"),
    ]
    return lines(
        fenced(post.text),
        join(", ", media),
        post.link and say("link: {}", address(post.link)),
        field_text(say("quotes"), post.quote),
    )


DRAFTS = Listing(say("drafts"), draft_of, _draft_text)
