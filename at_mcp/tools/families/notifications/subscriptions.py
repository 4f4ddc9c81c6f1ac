"""Subscribing to what another account posts."""

from attrs import frozen

from at_mcp.accounts.call import Call
from at_mcp.accounts.catching_up import caught_up
from at_mcp.accounts.preferences import Change
from at_mcp.errors import invalid
from at_mcp.syntax import Json
from at_mcp.tools.declaration import Tool
from at_mcp.tools.kinds import Actor, PageArguments
from at_mcp.tools.reading.judged import read_judged
from at_mcp.tools.writing.changes import UNDO_WITH_PREVIOUS, ChangeReceipt
from at_mcp.views.accounts import Profile
from at_mcp.views.answers import child, children
from at_mcp.views.listings import ACCOUNTS
from at_mcp.views.pages import Page


@Tool.read(text=ACCOUNTS.text)
async def get_activity_subscriptions(call: Call, arguments: PageArguments) -> Page[Profile]:
    """The accounts whose new posts notify you, as set by subscribe_to_activity."""
    method = "notification.listActivitySubscriptions"
    return await read_judged(call, ACCOUNTS, arguments, method, "subscriptions")


@frozen
class Subscription:
    posts: bool
    replies: bool


_NO_SUBSCRIPTION = Subscription(False, False)


@frozen(kw_only=True)
class SubscribeArguments:
    actor: Actor
    posts: bool
    replies: bool


@frozen(kw_only=True)
class SubscriptionReceipt(ChangeReceipt[Subscription | None]):
    """`previous` is unknown for a subscription that its subject had stopped allowing."""

    actor: str
    handle: str


@Tool.manage()
async def subscribe_to_activity(call: Call, arguments: SubscribeArguments) -> SubscriptionReceipt:
    """
    Be notified when an account posts or replies; most allow only their followers.
    Both false unsubscribes.
    """
    did, wanted = (
        await call.resolve(arguments.actor),
        Subscription(arguments.posts, arguments.replies),
    )
    if did == call.did:
        raise invalid("actor", "is this account, which cannot subscribe to itself")
    profile = await call.query("actor.getProfile", actor=did)
    previous: Subscription | None = _subscription(profile)
    if obstacle := _obstacle(profile):
        if wanted != _NO_SUBSCRIPTION:
            raise invalid("actor", obstacle)
        # The profile hides a subscription that is not allowed, and it would wake again.
        if await _is_listed(call, did):
            previous = None
    if previous != wanted:
        body = {"post": wanted.posts, "reply": wanted.replies}
        await call.procedure(
            "notification.putActivitySubscription", {"subject": did, "activitySubscription": body}
        )
        await caught_up(
            call,
            lambda: call.query("actor.getProfile", actor=did),
            lambda found: _subscription(found) == wanted,
        )
    return SubscriptionReceipt.of(
        "subscribe_to_activity",
        Change(previous, wanted),
        UNDO_WITH_PREVIOUS if previous else "The account no longer allowed this subscription.",
        actor=did,
        handle=str(profile.get("handle", did)),
    )


def _subscription(profile: Json) -> Subscription:
    match profile:
        case {"viewer": {"activitySubscription": {"post": bool(posts), "reply": bool(replies)}}}:
            return Subscription(posts, replies)
    return _NO_SUBSCRIPTION


def _obstacle(profile: Json) -> str | None:
    """Why this account may not subscribe to `profile`, as the rest of a sentence."""
    declared = child(child(profile, "associated"), "activitySubscription")
    follows = child(profile, "viewer").get("following")
    mutual = follows and child(profile, "viewer").get("followedBy")
    match declared.get("allowSubscriptions"):
        case "followers" | None:
            return None if follows else "lets only followers subscribe; follow it first"
        case "mutuals":
            return None if mutual else "lets only followers whom it follows subscribe"
    return "lets no one subscribe"


async def _is_listed(call: Call, did: str) -> bool:
    pages = call.pages("notification.listActivitySubscriptions", limit=100)
    return did in [
        each.get("did") async for page in pages for each in children(page, "subscriptions")
    ]
