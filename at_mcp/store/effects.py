"""
What a write did, in enough detail to reverse it.

An effect is saved before its request is sent. Until it is `confirmed`, it may or may not have
happened, and only the network can say.
"""

from typing import Literal

from attrs import asdict, frozen

from at_mcp.protocol.syntax import Json


@frozen
class RecordEffect:
    """
    One record created, updated or deleted.

    `after` and its `cid` are what was written. `before` is what was there, if it could be read.
    """

    action: Literal["create", "update", "delete"]
    uri: str
    cid: str | None = None
    before: Json | None = None
    after: Json | None = None
    confirmed: bool = False


@frozen
class PreferencesEffect:
    """The preferences' entries before and after, of each `$type` in which anything changed."""

    before: list[Json]
    after: list[Json]
    confirmed: bool = False


@frozen
class ProcedureEffect:
    """
    Any other request, such as a mute. Methods are named as in `Method.name`.

    Sending `inverse_body` to the method `inverse` puts back what was there. Without them it
    cannot be undone.
    """

    method: str
    body: Json
    inverse: str | None = None
    inverse_body: Json | None = None
    confirmed: bool = False


Effect = RecordEffect | PreferencesEffect | ProcedureEffect
_TYPES: dict[str, type[Effect]] = {
    "record": RecordEffect,
    "preferences": PreferencesEffect,
    "procedure": ProcedureEffect,
}
_NAMES = {kind: name for name, kind in _TYPES.items()}


def effect_json(effect: Effect) -> Json:
    return {"type": _NAMES[type(effect)], **asdict(effect, recurse=False)}


def effect_from(saved: Json) -> Effect:
    return _TYPES[saved["type"]](**{key: each for key, each in saved.items() if key != "type"})
