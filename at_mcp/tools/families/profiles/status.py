"""Showing that the account is live."""

from typing import Annotated, Literal

from attrs import evolve, frozen

from at_mcp.accounts.call import Call
from at_mcp.accounts.repository import Repository
from at_mcp.errors import invalid
from at_mcp.records import profiles
from at_mcp.records.writes import new_record
from at_mcp.syntax import Json
from at_mcp.tools.declaration import Tool
from at_mcp.tools.kinds import about
from at_mcp.tools.writing.receipts import EditReceipt, edit_receipt

_DEFAULT_STATUS_MINUTES = 60


@frozen(kw_only=True)
class StatusArguments:
    kind: Literal["live", "clear"]
    url: Annotated[str | None, about("The stream; required for live.")] = None
    duration_minutes: Annotated[
        int | None, about(f"{_DEFAULT_STATUS_MINUTES} if left out.", minimum=5, maximum=240)
    ] = None
    title: str | None = None
    description: str | None = None

    def __attrs_post_init__(self) -> None:
        if self.kind == "live":
            self.card()

    def card(self) -> Json:
        if self.url is None:
            raise invalid("url", "is required when kind is live")
        url = profiles.https_url("url", self.url)
        return {"uri": url, "title": self.title or "", "description": self.description or ""}


@Tool.manage()
async def set_status(call: Call, arguments: StatusArguments) -> EditReceipt:
    """Show on your profile that you are live at a stream's address, from now on; or clear that."""
    network = call.network
    collection = network.nsid("actor.status")

    def change(old: Json | None) -> Json | None:
        if arguments.kind == "clear":
            return None
        card, old_card = arguments.card(), profiles.status_card(old)
        # A thumbnail belongs to its address.
        kept = old_card if old_card.get("uri") == card["uri"] else {}
        return (old or {}) | new_record(
            collection,
            call.now(),
            status=f"{collection}#live",
            embed={"$type": network.nsid("embed.external"), "external": kept | card},
            durationMinutes=arguments.duration_minutes or _DEFAULT_STATUS_MINUTES,
        )

    edit = await Repository(call).edit(Repository(call).uri(collection, "self"), change)
    before, after = (
        profiles.status_arguments(each.value if each else None)
        for each in (edit.before, edit.after)
    )
    receipt = edit_receipt("set_status", edit.after, edit.unchanged, before, after)
    # A status is set whole, so undoing takes all of the old one.
    return evolve(receipt, previous=before, now=after)
