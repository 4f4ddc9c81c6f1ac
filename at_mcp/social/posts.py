"""A post, the same whichever read shows it: summarised, and as a model reads it."""

from attrs import define
from msgspec import UNSET, UnsetType

from at_mcp.protocol.links import record_link
from at_mcp.protocol.network import Network
from at_mcp.protocol.syntax import Json
from at_mcp.social.content import Authored, Content, Counts, reply_uri
from at_mcp.social.content_text import (
    absence_text,
    content_lines,
    counts_text,
    handles_of,
    heading_text,
    post_reference,
    reference_among,
    reference_text,
)
from at_mcp.social.fields import bounded, child, children, flag, kind_of, required, said, string
from at_mcp.social.gates import RULE_WORDS
from at_mcp.social.labels import Moderation, labels_text, moderation_text
from at_mcp.social.pages import Listing
from at_mcp.social.profiles import Known, Named, account_name, field_text, known, known_text
from at_mcp.social.style import Style
from at_mcp.social.text import Text, identifier, join, lines, say, time_text

_REASONS = {"feed.defs#reasonRepost": "repost", "feed.defs#reasonPin": "pin"}


@define
class PostViewer:
    """A post's viewer state. The strings are the AT URIs of the reader's relations to it."""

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
    """
    A post as a read returns it.

    `reply_rule` is None where anyone may reply, and empty where nobody may.
    """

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


_STATUSES = {
    "feed.defs#postView": "available",
    "feed.defs#notFoundPost": "not_found",
    "feed.defs#blockedPost": "blocked",
}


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


def post_text(post: Post, in_thread: bool = False, compact: bool = False) -> Text:
    """`in_thread`: its place already shows what it answers."""
    viewer = post.viewer or None
    return lines(
        heading_text(post, compact=compact),
        _reason(post.reason, brief=False, compact=compact) if post.reason else None,
        _reply_context(post, compact) if post.reply_to and not in_thread else None,
        moderation_text(post.moderation) if post.moderation else None,
        *content_lines(post, compact=compact),
        labels_text(post.labels),
        counts_text(post),
        say("liked by {}", known_text(post.known_likers)) if post.known_likers else None,
        None if post.reply_rule is None else _reply_rule(post),
        _viewer_text(viewer, compact) if viewer else None,
        post.feed_context and field_text(say("feed_context"), post.feed_context),
        post.req_id and field_text(say("req_id"), post.req_id),
        None if compact else reference_text(post, post.web_url),
    )


def brief_post_text(post: Post, compact: bool = False) -> Text:
    """Enough to choose what to read in full."""
    parent = post.reply_parent
    if parent and parent.author:
        reply = say("reply to {}", account_name(parent.author, parent.author_did))
    else:
        reply = say("reply")
    return lines(
        heading_text(post, brief=True, compact=compact),
        _reason(post.reason, brief=True, compact=compact) if post.reason else None,
        post.reply_to and reply,
        moderation_text(post.moderation) if post.moderation else None,
        *content_lines(post, brief=True, compact=compact),
        labels_text(post.labels),
        None if compact else identifier(post.uri or ""),
    )


def compact_post_text(post: Post, in_thread: bool = False, brief: bool = False) -> Text:
    return brief_post_text(post, True) if brief else post_text(post, in_thread, True)


def listed_compactly(post: Post, style: Style) -> Text:
    return compact_post_text(post, brief=style.brief)


def _reason(reason: Reason, brief: bool, compact: bool) -> Text:
    if reason.type == "pin":
        return say("pinned")
    if reason.type != "repost":
        return say("in this feed for a reason unknown here")
    if brief or not reason.at:
        return say("reposted by {}", account_name(reason.by, reason.by_did))
    by = account_name(reason.by, reason.by_did, reason.by_display_name)
    return say("reposted by {} {}", by, time_text(reason.at, compact))


def _reply_context(post: Post, compact: bool) -> Text:
    parent, root = post.reply_parent, post.reply_root
    if compact and parent and parent.status == "available" and parent.uri == post.reply_to:
        answered = post_reference(parent.uri, parent.author)
    else:
        answered = reference_among(post.reply_to, handles_of(post), compact)
        answered = say("{} {}", _whose(parent), answered) if parent else answered
    if parent is None or root is None or root.uri == parent.uri:
        return say("reply to {}", answered)
    return say("reply to {} in a thread begun by {}", answered, _whose(root))


def _whose(post: Answered) -> Text:
    if post.status == "available":
        return account_name(post.author, post.author_did)
    return say("a post ({})", absence_text(post.status))


_REPLIERS = {
    "mentioned": say("accounts it mentions"),
    "following": say("accounts the author follows"),
    "followers": say("the author's followers"),
    "unsupported": say("a rule unknown here"),
}


def _reply_rule(post: Post) -> Text:
    names = {each.uri: each.name for each in post.reply_lists or ()}
    repliers = [
        _REPLIERS.get(rule) or join(" ", [say("members of"), names.get(rule), identifier(rule)])
        for rule in dict.fromkeys(post.reply_rule or ())
    ]
    return say("who may reply: {}", join(", ", repliers) or say("nobody"))


_LIKED, _REPOSTED = say("you liked it"), say("you reposted it")


def _viewer_text(viewer: PostViewer, compact: bool) -> Text | None:
    states = []
    for done, uri in ((_LIKED, viewer.like), (_REPOSTED, viewer.repost)):
        if uri:
            # The post's own reference is enough to undo either.
            states.append(done if compact else say("{}: {}", done, identifier(uri)))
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


POSTS = Listing(say("posts"), post_of, post_text, brief_post_text, listed_compactly)
FEED_POSTS = Listing(say("posts"), feed_post_of, post_text, brief_post_text, listed_compactly)
