"""Who reacted to something."""

from attrs import evolve, frozen

from at_mcp.accounts.call import Call
from at_mcp.tools.declaration import Tool
from at_mcp.tools.kinds import LikeableUri, PageArguments, PostUri
from at_mcp.tools.reading.judged import read_judged
from at_mcp.views.accounts import Profile, profile_of
from at_mcp.views.answers import child
from at_mcp.views.listings import ACCOUNTS
from at_mcp.views.pages import Page

_LIKERS = evolve(
    ACCOUNTS, summarise=lambda network, like: profile_of(network, child(like, "actor"))
)


@frozen(kw_only=True)
class LikesArguments(PageArguments):
    uri: LikeableUri


@Tool.read(text=_LIKERS.text)
async def get_likes(call: Call, arguments: LikesArguments) -> Page[Profile]:
    """Who liked a post, feed or labeler. For the posts you liked, use get_actor_likes."""
    return await read_judged(call, _LIKERS, arguments, "feed.getLikes", "likes", uri=arguments.uri)


@frozen(kw_only=True)
class RepostsArguments(PageArguments):
    uri: PostUri


@Tool.read(text=ACCOUNTS.text)
async def get_reposted_by(call: Call, arguments: RepostsArguments) -> Page[Profile]:
    """Who reposted a post."""
    return await read_judged(
        call, ACCOUNTS, arguments, "feed.getRepostedBy", "repostedBy", uri=arguments.uri
    )
