"""The self-label by which an account says that it is automated."""

import json
import shlex

from at_mcp.accounts.call import Call
from at_mcp.accounts.repository import Repository
from at_mcp.accounts.writing import WriteCall
from at_mcp.protocol.records import new_record
from at_mcp.protocol.syntax import Json
from at_mcp.toolkit.argument_types import NoArguments
from at_mcp.toolkit.declaration import Tool
from at_mcp.toolkit.receipts import EditReceipt, edit_receipt
from at_mcp.tools.profiles.records import labels_of, with_labels

BOT = "bot"


def _collection(call: Call) -> str:
    return f"{call.network.graph_namespace}.actor.profile"


async def bot_hint(call: Call) -> str | None:
    """How to set the label, unless the account has it."""
    await call.ready()
    repository = Repository(call)
    profile = await repository.get(repository.uri(_collection(call), "self"))
    if BOT in (labels := labels_of(profile.value) if profile else []):
        return None
    arguments = shlex.quote(json.dumps({"labels": [*labels, BOT]}))
    return (
        "It has no bot label, which tells people that it is automated. To set that: "
        f"at-mcp call {call.identity.account.id} update_profile {arguments}"
    )


# In no family, so no client can call it. As a tool, it is recorded like any other write.
@Tool.write()
async def label_as_bot(call: WriteCall, arguments: NoArguments) -> EditReceipt:
    """Add the label to those that the account has."""

    def change(old: Json | None) -> Json:
        profile = old or new_record(_collection(call), call.now())
        return with_labels(profile, list(dict.fromkeys([*labels_of(profile), BOT])))

    repository = Repository(call)
    edit = await repository.edit(repository.uri(_collection(call), "self"), change)
    before, after = (
        {"labels": labels_of(each.value) if each else []} for each in (edit.before, edit.after)
    )
    return edit_receipt("update_profile", edit.after, edit.unchanged, before, after)
