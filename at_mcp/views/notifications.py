"""A notification: who did what, with the bare record of it."""

from attrs import define

from at_mcp.errors import Unreadable
from at_mcp.links import record_link
from at_mcp.network import Network
from at_mcp.syntax import Json, is_at_uri
from at_mcp.views.accounts import Named, named_pack
from at_mcp.views.answers import child, flag, required, string
from at_mcp.views.bounds import bounded
from at_mcp.views.content import Authored, Content, reply_uri


@define(kw_only=True, slots=False)
class Notification(Content, Authored):
    """`subject_post_uri` is the post liked or reposted, even where `subject_uri` is a repost."""

    reason: str = ""
    subject_uri: str | None = None
    subject_post_uri: str | None = None
    reply_parent_uri: str | None = None
    reply_root_uri: str | None = None
    is_read: bool | None = None
    starter_pack: Named | None = None


def notification_of(network: Network, view: Json) -> Notification:
    """Raises `Unreadable` unless it has a `uri` and a `reason`, and one can tell whose it is."""
    if f"/{network.nsid('feed.post')}/" not in required(view, "uri"):
        # Only a post has words; a like may not smuggle any in.
        record = child(view, "record")
        subject = {"uri": string(child(record, "subject"), "uri")}
        view = view | {"record": {"subject": subject, "createdAt": string(record, "createdAt")}}
    notification = _notification_of(network, view)
    if not (notification.author_did or is_at_uri(notification.uri or "")):
        raise Unreadable
    return notification


@bounded
def _notification_of(network: Network, view: Json) -> Notification:
    record = child(view, "record")
    subject = string(child(record, "subject"), "uri") or ""
    notification = Notification(
        reason=required(view, "reason"),
        subject_uri=string(view, "reasonSubject"),
        subject_post_uri=subject if f"/{network.nsid('feed.post')}/" in subject else None,
        reply_parent_uri=reply_uri(record, "parent"),
        reply_root_uri=reply_uri(record, "root"),
        is_read=flag(view, "isRead"),
        starter_pack=named_pack(child(view, "starterPack")),
    )
    notification.read_view(view, record)
    notification.read_content(network, record, {})
    notification.web_url = record_link(network, required(view, "uri"), notification.author)
    return notification
