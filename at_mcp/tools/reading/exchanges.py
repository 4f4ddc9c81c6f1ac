"""What the account has said to another, found in its own repository."""

from collections.abc import Container
from functools import partial

from attrs import define, evolve, field, frozen

from at_mcp.accounts.call import Call
from at_mcp.accounts.repository import Repository
from at_mcp.errors import CallError, invalid
from at_mcp.protocol.methods import Method
from at_mcp.protocol.network import Network
from at_mcp.protocol.records import Record
from at_mcp.protocol.syntax import AtUri, Json, is_record_key
from at_mcp.social.content import reply_uri
from at_mcp.social.content_text import post_reference
from at_mcp.social.fields import child, children, kind_of, string
from at_mcp.social.labels import unmoderated_text
from at_mcp.social.pages import Listing, Page
from at_mcp.social.posts import Post, post_of, post_text
from at_mcp.social.style import PLAIN, Style
from at_mcp.social.text import Text, identifier, indented, join, lines, say, time_text
from at_mcp.toolkit.argument_types import MAX_BATCH
from at_mcp.toolkit.declaration import Tool
from at_mcp.toolkit.paging import summaries, views_in
from at_mcp.tools.shared.editing import record_uri
from at_mcp.tools.shared.lookups import AccountPageArguments
from at_mcp.tools.shared.moderation import ModeratedRead
from at_mcp.util.deferreds import gather

MAX_PAGES_SEARCHED = 10
_PATIENCE_SECONDS = 5


@define(kw_only=True)
class Exchange:
    """
    One of the account's posts, and the post that it answered.

    `kinds` holds reply, quote or mention. `parent` is None if there is none, or it is not shown.
    """

    kinds: list[str] = field(factory=list)
    post: Post | None = None
    parent: Post | None = None


@define(kw_only=True, slots=False)
class Exchanges(Page[Exchange]):
    """
    A page of exchanges. It covers `searched` of the account's posts, down to `looked_back_to`.

    `parents_unread` says why the posts that were answered are missing.
    """

    actor: str
    searched: int
    looked_back_to: str | None
    parents_unread: str | None


@frozen
class _Searched:
    """One of the account's posts, what it is to the other account, and the cursor for after it."""

    record: Record
    kinds: list[str]
    cursor: str


def _kinds(call: Call, post: Json, did: str) -> list[str]:
    def theirs(uri: str | None) -> bool:
        return (parts := record_uri(call, uri, "feed.post")) is not None and parts.authority == did

    quoted = child(child(post, "embed"), "record")
    features = (each for facet in children(post, "facets") for each in children(facet, "features"))
    found = {
        "reply": theirs(reply_uri(post, "parent")),
        "quote": theirs(string(child(quoted, "record") or quoted, "uri")),
        "mention": any(
            kind_of(call.network, each) == "richtext.facet#mention" and each.get("did") == did
            for each in features
        ),
    }
    return [kind for kind, holds in found.items() if holds]


async def _search(
    call: Call, did: str, arguments: AccountPageArguments
) -> tuple[list[_Searched], bool]:
    """
    The posts looked at, newest first, and whether there may be older ones.

    A cursor is the last key looked at, a slash, and the PDS's cursor for the page that held it.
    """
    after, slash, page = (arguments.cursor or "").partition("/")
    if arguments.cursor and not (slash and is_record_key(after)):
        raise invalid("cursor", "is not one that get_exchanges gave")
    searched, wanted = list[_Searched](), arguments.limit
    for _ in range(MAX_PAGES_SEARCHED):
        records, following = await Repository(call).page(call.network.nsid("feed.post"), page)
        for record in records:
            key = AtUri.parse(record.uri).key
            if after and key >= after:
                continue
            kinds = _kinds(call, record.value, did)
            if kinds and (wanted := wanted - 1) < 0:
                return searched, True
            place = following if following and record is records[-1] else page
            searched.append(_Searched(record, kinds, f"{key}/{place}"))
        if following is None:
            return searched, False
        page = following
    return searched, True


async def _views(call: Call, uris: list[str | None]) -> dict[str | None, Json]:
    """The AppView's view of each post that it shows, by URI."""
    asked = [uri for uri in dict.fromkeys(uris) if record_uri(call, uri, "feed.post")]
    answers = await gather(
        call.query(Method.appview("feed.getPosts"), uris=asked[start : start + MAX_BATCH])
        for start in range(0, len(asked), MAX_BATCH)
    )
    views = (view for answer in answers for view in views_in(answer, "posts"))
    return {uri: view for view in views if isinstance(view, dict) and (uri := string(view, "uri"))}


def _bare_view(call: Call, record: Record) -> Json:
    """Stands for a post of the account's that the AppView does not show."""
    return {
        **record.reference,
        "author": {"did": call.did, "handle": call.identity.session.handle},
        "record": record.value,
        "indexedAt": record.value.get("createdAt"),
    }


def _exchange_of(network: Network, view: Json) -> Exchange:
    parent = view["parent"] and post_of(network, view["parent"])
    return Exchange(kinds=view["kinds"], post=post_of(network, view["post"]), parent=parent)


def _moderated(moderation: ModeratedRead, network: Network, view: Json) -> Exchange:
    exchange = _exchange_of(network, view)
    for post in filter(None, (exchange.post, exchange.parent)):
        moderation.annotate(post, "list")
    return exchange


def _exchange_text(
    exchange: Exchange, style: Style = PLAIN, repeats: Container[str | None] = ()
) -> Text:
    """`repeats` has the posts whose parent is shown with an exchange above."""
    post, parent = exchange.post, exchange.parent
    assert post is not None
    if style.compact:
        post = evolve(post, display_name=None)
    kinds = join(" and ", map(identifier, exchange.kinds))
    own = say("your {}: {}", kinds, post_text(post, parent is not None, style.compact))
    if parent is None:
        return lines(own, post.reply_to and say("the post that it answered is not shown"))
    if post.uri in repeats:
        return lines(own, say("in answer to {} (above)", post_reference(parent.uri, parent.author)))
    return lines(own, say("in answer to:"), indented(post_text(parent, True, style.compact)))


EXCHANGES = Listing(say("exchanges"), _exchange_of, _exchange_text)


def _text(page: Exchanges, arguments: AccountPageArguments) -> Text:
    oldest = page.looked_back_to and say(
        ", back to {}", time_text(page.looked_back_to, page.style.compact)
    )
    reach = say("Your posts searched: {}{}.", page.searched, oldest or say(""))
    return join(
        "\n\n",
        [
            EXCHANGES.items_text(page.items)
            or say("No reply, quote or mention of theirs in these posts."),
            page.parents_unread
            and say("The posts that these answered could not be read: {}", page.parents_unread),
            unmoderated_text(page.moderation_unread),
            say("{} For older ones, pass cursor: {}", reach, identifier(page.cursor))
            if page.cursor
            else say("{} There are none older.", reach),
        ],
    )


@Tool.read(core=True, text=_text)
async def get_exchanges(call: Call, arguments: AccountPageArguments) -> Exchanges:
    """
    What you have said to an account (replies, quotes, mentions), newest first, each with the post
    that it answered.
    """
    if (did := await call.resolve(arguments.actor)) == call.did:
        raise invalid("actor", "is your own account; get_author_feed has your posts")
    searched, more = await _search(call, did, arguments)
    found = [each for each in searched if each.kinds]
    parents = [reply_uri(each.record.value, "parent") for each in found]
    reading = _views(call, [*parents, *(each.record.uri for each in found)])
    try:
        shown, failure = await call.deadline.within(_PATIENCE_SECONDS, reading), None
    except CallError as problem:
        shown, failure = {}, f"{problem.code.name}: {problem.reason}"
    views: list[object] = [
        {
            "kinds": each.kinds,
            "post": shown.get(each.record.uri) or _bare_view(call, each.record),
            "parent": shown.get(parent),
        }
        for each, parent in zip(found, parents, strict=True)
    ]
    moderation = ModeratedRead(call)
    await moderation.learn({"posts": list(shown.values())})
    repeats = {each.record.uri for n, each in enumerate(found) if parents[n] in parents[:n]}
    listing = evolve(
        EXCHANGES,
        summarise=partial(_moderated, moderation),
        render_compactly=partial(_exchange_text, repeats=repeats),
    )
    items = await summaries(call, listing, views)
    if left_out := len(found) - len(items):
        searched, more = searched[: searched.index(found[len(items)])], True
    last = searched[-1] if searched else None
    return Exchanges(
        count=len(items),
        items=items,
        cursor=last.cursor if last and more else None,
        left_out=left_out,
        moderation_unread=moderation.failure,
        actor=did,
        searched=len(searched),
        looked_back_to=string(last.record.value, "createdAt") if last else None,
        parents_unread=failure,
    )
