"""A post: the same view whichever read shows it."""

from attrs import define
from msgspec import UNSET, UnsetType

from at_mcp.links import record_link
from at_mcp.network import Network
from at_mcp.records.gates import RULE_WORDS
from at_mcp.syntax import Json
from at_mcp.views.accounts import Known, Named, known, said
from at_mcp.views.answers import child, children, flag, kind_of, required, string
from at_mcp.views.bounds import bounded
from at_mcp.views.content import Authored, Content, Counts, reply_uri
from at_mcp.views.moderation import Moderation

_REASONS = {"feed.defs#reasonRepost": "repost", "feed.defs#reasonPin": "pin"}
_STATUSES = {
    "feed.defs#postView": "available",
    "feed.defs#notFoundPost": "not_found",
    "feed.defs#blockedPost": "blocked",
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
