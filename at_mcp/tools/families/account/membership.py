"""The account's standing on a network that admits by invitation."""

from attrs import frozen

from at_mcp.accounts.call import Call
from at_mcp.errors import Code
from at_mcp.syntax import Json
from at_mcp.tools.declaration import Tool
from at_mcp.tools.kinds import NoArguments
from at_mcp.tools.reading.paging import views_in
from at_mcp.views.answers import child, children, flag, number, string

_MEMBERSHIP, _CODES = "membership.getMembership", "invitation.getCodes"
_STUBBED = "Only delve serves it."


@frozen(kw_only=True)
class Membership:
    did: str | None
    status: str | None
    joined: bool | None
    suspended: bool | None
    revision: int | None


@frozen
class Standing:
    """`enabled` says whether the network admits by membership at all."""

    enabled: bool | None
    membership: Membership | None


@Tool.read(needs=_MEMBERSHIP, unserved=Code.membership_not_supported, stubbed=_STUBBED)
async def get_membership(call: Call, arguments: NoArguments) -> Standing:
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
    return Standing(flag(answer, "enabled"), membership if view else None)


@frozen
class Use:
    used_by: str | None
    used_at: str | None


@frozen(kw_only=True)
class InviteCode:
    """`available` counts every use that the code allows, those already made too."""

    code: str | None
    available: int | None
    disabled: bool | None
    for_account: str | None
    created_by: str | None
    created_at: str | None
    uses: list[Use]


@frozen
class InviteCodes:
    """`collection` says whether the account earns codes: enabled, disabled, external..."""

    count: int
    items: list[InviteCode]
    collection: str | None


@Tool.read(needs=_CODES, unserved=Code.invite_codes_not_supported, stubbed=_STUBBED)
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
        uses=[Use(string(use, "usedBy"), string(use, "usedAt")) for use in children(view, "uses")],
    )
