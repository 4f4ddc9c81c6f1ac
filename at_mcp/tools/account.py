"""The account itself: its status here, and its membership of a network that has members."""

from contextlib import suppress

from attrs import frozen

from at_mcp.accounts.call import Call
from at_mcp.accounts.message_access import has_message_access
from at_mcp.errors import CallError, Code
from at_mcp.limits import KEYS, MESSAGE_KEYS
from at_mcp.protocol.methods import Method
from at_mcp.protocol.syntax import Json
from at_mcp.social.fields import child, children, flag, number, string
from at_mcp.store.budgets import Budgets, BudgetUsage
from at_mcp.store.quota import Quotas, QuotaUsage
from at_mcp.toolkit.argument_types import NoArguments
from at_mcp.toolkit.declaration import Family, Tool
from at_mcp.toolkit.paging import views_in

_LOGIN_WAIT_SECONDS = 3
_MEMBERSHIP, _CODES = (
    Method.appview("membership.getMembership"),
    Method.appview("invitation.getCodes"),
)
_STUBBED = "Only delve serves it."


@frozen
class PostLimits:
    graphemes: int
    bytes: int


@frozen
class NetworkSummary:
    name: str
    label: str
    namespace: str
    post_limits: PostLimits


@frozen
class IdentityStatus:
    logged_in: bool
    paused: bool
    did: str
    handle: str
    login_count: int
    write_quota: QuotaUsage
    limits: Json
    budgets: dict[str, BudgetUsage]
    network: NetworkSummary
    problem: str | None


@Tool.read(core=True, local=True, always_structured=True)
async def identity_status(call: Call, arguments: NoArguments) -> IdentityStatus:
    """Which account you are, whether it is logged in, your limits, and what quota is left."""
    identity, network = call.identity, call.network
    if not identity.ready:
        # A login that is under way is worth a short wait.
        with suppress(CallError):
            await call.deadline.within(_LOGIN_WAIT_SECONDS, call.ready())
    problem, limits = identity.problem, identity.account.limits_under(call.runtime.settings)
    if not has_message_access(call):
        limits = limits.changed({key: KEYS[key].default for key in MESSAGE_KEYS})
    return IdentityStatus(
        logged_in=identity.ready,
        paused=identity.paused_at is not None,
        did=call.did,
        handle=identity.session.handle,
        login_count=identity.session.logins,
        write_quota=await Quotas(call.runtime.database).usage(call.did, identity.quota, call.now()),
        limits=limits.given(),
        budgets=await Budgets(call.runtime.database).usage(call.did, limits, call.now()),
        network=NetworkSummary(
            network.name,
            network.label,
            network.namespace,
            PostLimits(network.post_graphemes, network.post_bytes),
        ),
        problem=f"{problem.code.name}: {problem}" if problem else None,
    )


@frozen(kw_only=True)
class Membership:
    did: str | None
    status: str | None
    joined: bool | None
    suspended: bool | None
    revision: int | None


@frozen
class MembershipStatus:
    """
    The account's membership of its network.

    `enabled` says whether the network admits by membership at all.
    """

    enabled: bool | None
    membership: Membership | None


@Tool.read(needs=_MEMBERSHIP.name, unserved=Code.membership_not_supported, stubbed=_STUBBED)
async def get_membership(call: Call, arguments: NoArguments) -> MembershipStatus:
    """Whether you have joined {network.label}, withdrawn or been suspended; null if none."""
    answer = await call.query(_MEMBERSHIP)
    view = child(answer, "membership")
    membership = Membership(
        did=string(view, "did"),
        status=string(view, "status"),
        joined=flag(view, "joined"),
        suspended=flag(view, "suspended"),
        revision=number(view, "revision"),
    )
    return MembershipStatus(flag(answer, "enabled"), membership if view else None)


@frozen
class InviteUse:
    used_by: str | None
    used_at: str | None


@frozen(kw_only=True)
class InviteCode:
    """
    A code that admits new accounts.

    `available` counts every use that the code allows, those already made too.
    """

    code: str | None
    available: int | None
    disabled: bool | None
    for_account: str | None
    created_by: str | None
    created_at: str | None
    uses: list[InviteUse]


@frozen
class InviteCodes:
    """
    The account's invite codes.

    `collection` says whether the account earns codes: enabled, disabled, external...
    """

    count: int
    items: list[InviteCode]
    collection: str | None


@Tool.read(needs=_CODES.name, unserved=Code.invite_codes_not_supported, stubbed=_STUBBED)
async def get_invite_codes(call: Call, arguments: NoArguments) -> InviteCodes:
    """Your invite codes and who used them. Anyone who sees a code can use it, so never post one."""
    # As in the app, asking is what collects the codes that the account has earned.
    answer = await call.query(_CODES, includeUsed=True, createAvailable=True)
    codes = [_code(view) for view in views_in(answer, "codes") if isinstance(view, dict)]
    return InviteCodes(len(codes), codes, string(answer, "collection"))


def _code(view: Json) -> InviteCode:
    return InviteCode(
        code=string(view, "code"),
        available=number(view, "available"),
        disabled=flag(view, "disabled"),
        for_account=string(view, "forAccount"),
        created_by=string(view, "createdBy"),
        created_at=string(view, "createdAt"),
        uses=[
            InviteUse(string(use, "usedBy"), string(use, "usedAt"))
            for use in children(view, "uses")
        ],
    )


FAMILY = Family("account", [get_membership, get_invite_codes, identity_status])
