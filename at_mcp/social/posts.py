"""A post, the same whichever read shows it: summarised, and as a model reads it."""

from attrs import define
from msgspec import UNSET, UnsetType

from at_mcp.protocol.links import record_link
from at_mcp.protocol.network import Network
from at_mcp.protocol.syntax import Json, parse_time
from at_mcp.social.content import Authored, Body, Card, Content, Counts, Quote, reply_uri
from at_mcp.social.fields import (
    abridged_text,
    bounded,
    child,
    children,
    flag,
    kind_of,
    required,
    said,
    string,
)
from at_mcp.social.gates import RULE_WORDS
from at_mcp.social.labels import Moderation, labels_text, moderation_text
from at_mcp.social.pages import Listing
from at_mcp.social.profiles import (
    Known,
    Named,
    account_name,
    byline_text,
    field_text,
    known,
    known_text,
)
from at_mcp.social.text import (
    Text,
    address,
    counted,
    fenced_start,
    identifier,
    indented,
    join,
    lines,
    say,
    shortened,
)

_REASONS = {"feed.defs#reasonRepost": "repost", "feed.defs#reasonPin": "pin"}
_STATUSES = {
    "feed.defs#postView": "available",
    "feed.defs#notFoundPost": "not_found",
    "feed.defs#blockedPost": "blocked",
}
# In characters. Even the longest post leaves room in a result for what is said about it.
BODY_LIMIT = 32_000
_BRIEF_BODY_LIMIT = 400
_ASIDE_LIMIT = 2000
_BRIEF_ASIDE_LIMIT = 60
_DAY = 24 * 3600

_ABSENCES = {
    "not_found": say("deleted or not found"),
    "blocked": say("blocked"),
    "detached": say("removed by its author"),
    "unhydrated": say("not loaded here"),
}
_REPLIERS = {
    "mentioned": say("accounts it mentions"),
    "following": say("accounts the author follows"),
    "followers": say("the author's followers"),
    "unsupported": say("a rule unknown here"),
}


@define
class PostViewer:
    like: str | UnsetType = UNSET
    repost: str | UnsetType = UNSET
    reply_disabled: bool | UnsetType = UNSET
    embedding_disabled: bool | UnsetType = UNSET
    thread_muted: bool | UnsetType = UNSET
    bookmarked: bool | UnsetType = UNSET
    pinned: bool | UnsetType = UNSET


@define
class Reason:
    """Why a feed shows a post: `repost`, `pin` or `unsupported`."""

    type: str
    by: str | None
    by_did: str | None
    by_display_name: str | None
    at: str | None
    uri: str | None


@define
class Answered:
    """A reply's parent or root. `status` is available, not_found, blocked or unsupported."""

    status: str
    uri: str | None
    web_url: str | None
    author: str | None
    author_did: str | None
    display_name: str | None


@define(kw_only=True, slots=False)
class Post(Counts, Content, Authored):
    """`reply_rule` is None where anyone may reply, and empty where nobody may."""

    reply_to: str | None = None
    reason: Reason | None = None
    reply_parent: Answered | None = None
    reply_root: Answered | None = None
    feed_context: str | None = None
    req_id: str | None = None
    reply_rule: list[str] | None = None
    reply_lists: list[Named] | None = None
    known_likers: Known | None = None
    viewer: PostViewer | UnsetType = UNSET
    moderation: Moderation | UnsetType = UNSET

    def read_post(self, network: Network, view: Json) -> None:
        """Raises `Unreadable` unless `view` is a post's."""
        record = child(view, "record")
        self.read_view(view, record)
        self.read_counts(view)
        self.read_content(network, record, child(view, "embed"))
        self.web_url = record_link(network, required(view, "uri"), self.author)
        required(child(view, "author"), "did")
        self.reply_to = reply_uri(record, "parent")
        if "threadgate" in view:
            self._read_gate(network, child(view, "threadgate"))
        if type(state := view.get("viewer")) is dict:
            self.known_likers = known(child(state, "knownLikers"), "actors")
            self.viewer = PostViewer(
                string(state, "like") or UNSET,
                string(state, "repost") or UNSET,
                said(flag(state, "replyDisabled")),
                said(flag(state, "embeddingDisabled")),
                said(flag(state, "threadMuted")),
                said(flag(state, "bookmarked")),
                said(flag(state, "pinned")),
            )

    def _read_gate(self, network: Network, gate: Json) -> None:
        if "allow" in (record := child(gate, "record")):
            self.reply_rule = [
                RULE_WORDS.get(kind_of(network, rule)) or string(rule, "list") or "unsupported"
                for rule in children(record, "allow")
            ]
            self.reply_lists = [
                Named(string(each, "uri"), string(each, "name")) for each in children(gate, "lists")
            ]


@bounded
def post_of(network: Network, view: Json) -> Post:
    post = Post()
    post.read_post(network, view)
    return post


@bounded
def feed_post_of(network: Network, item: Json) -> Post:
    """A feed's item: the post, with what the app shows above it."""
    post = Post()
    post.read_post(network, child(item, "post"))
    post.feed_context, post.req_id = string(item, "feedContext"), string(item, "reqId")
    if reason := child(item, "reason"):
        by = child(reason, "by")
        post.reason = Reason(
            _REASONS.get(kind_of(network, reason), "unsupported"),
            string(by, "handle"),
            string(by, "did"),
            string(by, "displayName"),
            string(reason, "indexedAt"),
            string(reason, "uri"),
        )
    if reply := child(item, "reply"):
        post.reply_parent = _answered(network, child(reply, "parent"))
        post.reply_root = _answered(network, child(reply, "root"))
    return post


def post_status(network: Network, view: Json) -> str:
    """Of something that stands where a post may: available, not_found, blocked or unsupported."""
    return _STATUSES.get(kind_of(network, view), "unsupported")


def _answered(network: Network, view: Json) -> Answered:
    author, uri = child(view, "author"), string(view, "uri")
    handle = string(author, "handle")
    return Answered(
        post_status(network, view),
        uri,
        record_link(network, uri or "", handle),
        handle,
        string(author, "did"),
        string(author, "displayName"),
    )


def post_text(post: Post, in_thread: bool = False) -> Text:
    """`in_thread`: its place already shows what it answers."""
    viewer = post.viewer or None
    return lines(
        heading_text(post),
        _reason(post.reason, brief=False) if post.reason else None,
        _reply_context(post) if post.reply_to and not in_thread else None,
        moderation_text(post.moderation) if post.moderation else None,
        *content_lines(post),
        labels_text(post.labels),
        _counts(post),
        say("liked by {}", known_text(post.known_likers)) if post.known_likers else None,
        None if post.reply_rule is None else _reply_rule(post),
        _own_state(viewer) if viewer else None,
        post.feed_context and field_text(say("feed_context"), post.feed_context),
        post.req_id and field_text(say("req_id"), post.req_id),
        reference_text(post, post.web_url),
    )


def brief_post_text(post: Post) -> Text:
    """Enough to choose what to read in full."""
    parent = post.reply_parent
    if parent and parent.author:
        reply = say("reply to {}", account_name(parent.author, parent.author_did))
    else:
        reply = say("reply")
    return lines(
        heading_text(post, brief=True),
        _reason(post.reason, brief=True) if post.reason else None,
        post.reply_to and reply,
        moderation_text(post.moderation) if post.moderation else None,
        *content_lines(post, brief=True),
        labels_text(post.labels),
        identifier(post.uri or ""),
    )


def heading_text(post: Authored, brief: bool = False) -> Text:
    """Who wrote it, and when the service first saw it."""
    byline, seen, claimed = byline_text(post, brief), post.indexed_at, post.created_at
    if not seen:
        return byline
    time = identifier(f"{seen[:16]}Z" if brief and seen.endswith("Z") else seen)
    if claimed and claimed != seen and _backdated(claimed, seen):
        return say("{} {} (archived from {})", byline, time, identifier(claimed))
    return say("{} {}", byline, time)


def content_lines(content: Content, brief: bool = False) -> list[Text]:
    shown = []
    if content.text:
        body, left = fenced_start(content.text, _BRIEF_BODY_LIMIT if brief else BODY_LIMIT)
        shown.append(body)
        if left and brief:
            shown.append(say("({} more characters)", left))
        elif left:
            shown.append(say("({} more characters; get_record reads the whole post)", left))
    shown += _attachments(content, brief)
    if content.quote:
        shown.append(_quote(content.quote, brief))
    if note := abridged_text(content.abridged):
        shown.append(note)
    return shown


def reference_text(record: Authored, web_url: str | None) -> Text:
    """What the write tools take, and the link to share."""
    uri = identifier(record.uri or "")
    if record.cid and web_url:
        return say("uri: {} cid: {} link: {}", uri, identifier(record.cid), address(web_url))
    return say("uri: {} link: {}", uri, address(web_url)) if web_url else say("uri: {}", uri)


def absence_text(status: str) -> Text:
    return _ABSENCES.get(status) or say("of a kind unknown here")


def _backdated(claimed: str, seen: str) -> bool:
    try:
        return parse_time(seen) - parse_time(claimed) > _DAY
    except (ValueError, OverflowError):
        return False


def _reason(reason: Reason, brief: bool) -> Text:
    if reason.type == "pin":
        return say("pinned")
    if reason.type != "repost":
        return say("in this feed for a reason unknown here")
    if brief or not reason.at:
        return say("reposted by {}", account_name(reason.by, reason.by_did))
    by = account_name(reason.by, reason.by_did, reason.by_display_name)
    return say("reposted by {} {}", by, identifier(reason.at))


def _reply_context(post: Post) -> Text:
    parent, root, uri = post.reply_parent, post.reply_root, identifier(post.reply_to or "")
    if parent is None:
        return say("reply to {}", uri)
    if root is None or root.uri == parent.uri:
        return say("reply to {} {}", _whose(parent), uri)
    return say("reply to {} {} in a thread begun by {}", _whose(parent), uri, _whose(root))


def _whose(post: Answered) -> Text:
    if post.status == "available":
        return account_name(post.author, post.author_did)
    return say("a post ({})", absence_text(post.status))


def _attachments(body: Body, brief: bool) -> list[Text]:
    limit = _BRIEF_ASIDE_LIMIT if brief else _ASIDE_LIMIT
    shown = []
    if body.tags and not brief:
        shown.append(say("tags: {}", join(", ", [shortened(tag, limit) for tag in body.tags])))
    if body.images and brief:
        shown.append(say("images: {}", len(body.images)))
    elif body.images:
        for number, image in enumerate(body.images, 1):
            shown.append(say("image {}: {}", number, _alt(image.alt, limit)))
    if body.video:
        shown.append(say("video: {}", _alt(body.video.alt, limit)))
    if body.link:
        title = shortened(body.link.title or "", limit)
        shown.append(say("card: {}", title) if brief else _card(body.link, title))
    if body.unsupported_embed:
        shown.append(say("unsupported attachment: {}", identifier(body.unsupported_embed)))
    return shown


def _alt(alt: str | None, limit: int) -> Text:
    return shortened(alt, limit) if alt else say("no alt text")


def _card(card: Card, title: Text) -> Text:
    return join(
        " ",
        [
            say("card: {} <{}>", title, address(card.uri or "")),
            card.description and shortened(card.description, _ASIDE_LIMIT),
            card.publication and say("in {}", shortened(card.publication, _ASIDE_LIMIT)),
            card.author and say("by {}", account_name(card.author, None)),
            card.published_at and say("published {}", identifier(card.published_at)),
            counted(card.reading_minutes, "minute to read", "minutes to read"),
        ],
    )


def _quote(quote: Quote, brief: bool) -> Text:
    limit = _BRIEF_ASIDE_LIMIT if brief else _ASIDE_LIMIT
    if quote.status != "available":
        return say("quotes {} ({})", identifier(quote.uri or ""), absence_text(quote.status))
    if quote.kind == "post":
        heading = byline_text(quote, brief) if brief else heading_text(quote)
        first = say("quotes {}: {}", heading, shortened(quote.text or "", limit))
    else:
        first = join(
            " ",
            [
                say("quotes the {}", identifier(quote.kind or "")),
                quote.name and shortened(quote.name, limit),
                say("by {}", account_name(quote.creator, quote.creator_did)),
                quote.description and shortened(quote.description, limit),
            ],
        )
    if brief:
        return join(" ", [first, labels_text(quote.labels)])
    rest = lines(
        *_attachments(quote, brief),
        quote.nested_uri and say("quotes {}", identifier(quote.nested_uri)),
        labels_text(quote.labels),
        _counts(quote),
        reference_text(quote, quote.web_url),
    )
    return lines(first, indented(rest))


def _counts(counts: Counts) -> Text | None:
    if not (counts.like_count or counts.repost_count or counts.reply_count or counts.quote_count):
        return None
    return join(
        ", ",
        [
            counted(counts.like_count, "like", "likes"),
            counted(counts.repost_count, "repost", "reposts"),
            counted(counts.reply_count, "reply", "replies"),
            counted(counts.quote_count, "quote", "quotes"),
        ],
    )


def _reply_rule(post: Post) -> Text:
    names = {each.uri: each.name for each in post.reply_lists or ()}
    repliers = [
        _REPLIERS.get(rule) or join(" ", [say("members of"), names.get(rule), identifier(rule)])
        for rule in dict.fromkeys(post.reply_rule or ())
    ]
    return say("who may reply: {}", join(", ", repliers) or say("nobody"))


def _own_state(viewer: PostViewer) -> Text | None:
    states = []
    if viewer.like:
        states.append(say("you liked it: {}", identifier(viewer.like)))
    if viewer.repost:
        states.append(say("you reposted it: {}", identifier(viewer.repost)))
    if viewer.bookmarked:
        states.append(say("you bookmarked it"))
    if viewer.pinned:
        states.append(say("you pinned it"))
    if viewer.thread_muted:
        states.append(say("you muted the thread"))
    if viewer.reply_disabled:
        states.append(say("you cannot reply"))
    if viewer.embedding_disabled:
        states.append(say("you cannot quote it"))
    return join("; ", states) if states else None


POSTS = Listing(say("posts"), post_of, post_text, brief_post_text)
FEED_POSTS = Listing(say("posts"), feed_post_of, post_text, brief_post_text)
