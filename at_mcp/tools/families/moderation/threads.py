"""Muting a thread."""

from attrs import frozen

from at_mcp.accounts.call import Call
from at_mcp.records.writes import Record
from at_mcp.tools.declaration import Tool
from at_mcp.tools.kinds import PostUri
from at_mcp.tools.writing.editing import readable, record_uri, required
from at_mcp.tools.writing.receipts import Receipt
from at_mcp.tools.writing.standing import send_mute
from at_mcp.views.content import reply_uri


@frozen(kw_only=True)
class ThreadArguments:
    uri: PostUri


@frozen(kw_only=True)
class ThreadMuted(Receipt):
    """`uri` is the thread's first post, by which a mute is kept."""

    uri: str
    note: str | None = None


@Tool.manage()
async def mute_thread(call: Call, arguments: ThreadArguments) -> ThreadMuted:
    """Privately stop notifications from a whole thread, given any post in it."""
    root = await _root(call, await required(call, arguments.uri, "post"))
    was = await send_mute(call, "graph.muteThread", {"root": root}, arguments.uri, "threadMuted")
    return ThreadMuted(action="mute_thread", unchanged=was is True, uri=root)


@Tool.manage()
async def unmute_thread(call: Call, arguments: ThreadArguments) -> ThreadMuted:
    """Get notifications from a thread again, given any post in it."""
    post = await readable(call, arguments.uri)
    root = await _root(call, post) if post else arguments.uri
    was = await send_mute(call, "graph.unmuteThread", {"root": root}, arguments.uri, "threadMuted")
    note = "That post is gone, so it was taken for the thread's first. If it was not, name another."
    return ThreadMuted(
        action="unmute_thread", unchanged=was is False, uri=root, note=None if post else note
    )


async def _root(call: Call, post: Record) -> str:
    root = record_uri(call, reply_uri(post.value, "root"), "feed.post")
    return await call.canonical(root) if root else post.uri
