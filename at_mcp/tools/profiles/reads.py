"""Reading accounts by their names."""

from functools import partial
from typing import Annotated

from attrs import define, frozen
from msgspec import UNSET, UnsetType

from at_mcp.accounts.call import Call
from at_mcp.protocol.methods import Method
from at_mcp.social.fields import children, string
from at_mcp.social.labels import unmoderated_text
from at_mcp.social.pages import ROOM, Room
from at_mcp.social.profiles import ACCOUNTS, Profile, profile_as
from at_mcp.social.style import COMPACT, PLAIN, Style
from at_mcp.social.text import Text, lines
from at_mcp.toolkit.argument_types import BATCH, Actor, arg
from at_mcp.toolkit.declaration import Tool
from at_mcp.toolkit.paging import item_key, views_in
from at_mcp.tools.shared.lookups import Batch, batch_text
from at_mcp.tools.shared.moderation import ModeratedRead, whole_moderated


@frozen(kw_only=True)
class ProfileArguments:
    actor: Annotated[Actor | None, arg("Handle, DID or link; you, if left out.")] = None


@define(kw_only=True)
class ProfileAlone(Profile):
    """A profile read by itself, with no page to say that moderation notes are missing."""

    moderation_unread: str | UnsetType = UNSET


def _profile_text(profile: ProfileAlone, arguments: object = None, style: Style = PLAIN) -> Text:
    return lines(ACCOUNTS.shown(profile, style=style), unmoderated_text(profile.moderation_unread))


@Tool.read(core=True, text=_profile_text, compact=partial(_profile_text, style=COMPACT))
async def get_profile(call: Call, arguments: ProfileArguments) -> ProfileAlone:
    """An account's profile, its counts, and whether you follow, mute or block each other."""
    view = await call.query(Method.appview("actor.getProfile"), actor=arguments.actor or call.did)
    moderation = ModeratedRead(call)
    await moderation.learn(view)
    profile = profile_as(call.network, view, ProfileAlone, moderation_unread=moderation.failure)
    show = partial(_profile_text, style=call.style)
    return Room(call.style).first(moderation.annotate(profile, "alone"), show)


@frozen(kw_only=True)
class ProfilesArguments:
    actors: Annotated[list[Actor], BATCH]


@Tool.read(text=lambda batch, _: batch_text(ACCOUNTS, batch))
async def get_profiles(call: Call, arguments: ProfilesArguments) -> Batch[Profile]:
    """Several accounts' profiles in one call."""
    actors = list(dict.fromkeys(arguments.actors))
    answer = await call.query(Method.appview("actor.getProfiles"), actors=actors)
    # An account asked for by both its names comes back twice.
    answer["profiles"] = [*{item_key(view): view for view in views_in(answer, "profiles")}.values()]
    page = await whole_moderated(call, ACCOUNTS, answer, "profiles", ROOM - len(" ".join(actors)))
    known = {
        string(view, key) for view in children(answer, "profiles") for key in ("did", "handle")
    }
    return Batch(**vars(page), not_found=[actor for actor in actors if actor not in known])
