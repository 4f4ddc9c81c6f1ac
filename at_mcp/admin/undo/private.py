"""Reversing a change to what is private: preferences, mutes, bookmarks, drafts, notifications."""

from collections.abc import Awaitable, Callable
from typing import Any

from attrs import frozen

from at_mcp.accounts.call import Call
from at_mcp.accounts.conversations import find_message, read_conversation
from at_mcp.accounts.preferences import adjust_preferences
from at_mcp.accounts.trail import SEND_MESSAGE
from at_mcp.accounts.writing import WriteCall
from at_mcp.admin.undo.reversal import MOOT, Scene, Verdict, verdict_of
from at_mcp.errors import CallError, Code
from at_mcp.protocol.methods import Method
from at_mcp.protocol.network import CHAT
from at_mcp.protocol.syntax import Json
from at_mcp.social.fields import child, children
from at_mcp.social.preferences import PreferenceList
from at_mcp.social.reverting import Reverter, preference_name
from at_mcp.store.effects import PreferencesEffect, ProcedureEffect
from at_mcp.tools.shared.conversations import has_reacted
from at_mcp.tools.shared.editing import wait_until_visible
from at_mcp.tools.shared.relations import viewer_state

# What a reader gives when the service does not show how a setting stands.
_HIDDEN = object()


@frozen
class PreferencesReversal:
    effect: PreferencesEffect
    place = "preferences"
    action = "restore the preferences"

    @property
    def subject(self) -> str:
        return ", ".join(
            dict.fromkeys(map(preference_name, self.effect.before + self.effect.after))
        )

    def claim(self, reverter: Reverter) -> None:
        reverter.preferences(self.effect.before, self.effect.after, self.effect.before)

    async def decide(self, call: Call, scene: Scene, reverter: Reverter) -> Verdict:
        async def read() -> list[Json]:
            return (await call.preferences()).entries

        now = await scene.at(self.place, read)
        wanted = reverter.preferences(self.effect.before, self.effect.after, now)
        return verdict_of(reverter, now, now, wanted)

    async def perform(self, call: WriteCall, verdict: Verdict) -> None:
        def change(saved: PreferenceList) -> None:
            if saved.entries != verdict.found:
                raise CallError(Code.changed_meanwhile, "Another client changed the preferences.")
            saved.entries[:] = verdict.wanted

        await adjust_preferences(call, lambda saved: list(saved.entries), change)


@frozen
class Setting:
    """
    Something that an AppView keeps for the account, one for each `key`.

    A request to one of `setters` leaves it at the `value` of its body, and one to `clearer` at
    None. `read` gives it in the same terms.
    """

    noun: str
    setters: tuple[str, ...]
    clearer: str | None
    key: Callable[[Json], str | None]
    read: Callable[[Call, str], Awaitable[Any]]
    value: Callable[[Json], Any] = lambda _: True

    def left_by(self, method: str, body: Json) -> Any:
        return None if method == self.clearer else self.value(body)


async def _mute(call: Call, did: str) -> Any:
    if (seen := await viewer_state(call, did)) is None:
        return _HIDDEN
    parts = [bool(seen.viewer.get(each)) for each in ("mutedOnlyReposts", "mutedOnlyQuoteposts")]
    if any(parts):
        return parts
    muted = seen.viewer.get("muted")
    if seen.viewer.get("mutedByList"):
        # The list hides whether it is also muted by name.
        pages = call.pages(Method.appview("graph.getMutes"), limit=100)
        muted = did in [each.get("did") async for page in pages for each in children(page, "mutes")]
    return parts if muted else None


def _flag(name: str) -> Callable[[Call, str], Awaitable[Any]]:
    async def read(call: Call, uri: str) -> Any:
        seen = await viewer_state(call, uri)
        return _HIDDEN if seen is None else bool(seen.viewer.get(name)) or None

    return read


async def _bookmark(call: Call, uri: str) -> Any:
    if (shown := await _flag("bookmarked")(call, uri)) is not _HIDDEN:
        return shown
    async for page in call.pages(Method.appview("bookmark.getBookmarks"), limit=100):
        if any(child(each, "subject").get("uri") == uri for each in children(page, "bookmarks")):
            return True
    return None


async def _subscription(call: Call, did: str) -> Any:
    seen = await viewer_state(call, did)
    return _HIDDEN if seen is None else _subscribed(seen.viewer)


def _subscribed(holder: Json) -> list[bool]:
    return [bool(child(holder, "activitySubscription").get(each)) for each in ("post", "reply")]


async def _notifications(call: Call, reason: str) -> Any:
    answer = await call.query(Method.appview("notification.getPreferences"))
    return child(child(answer, "preferences"), reason) or _HIDDEN


async def _drafts(call: Call) -> dict[object, Json]:
    pages = call.pages(Method.appview("draft.getDrafts"), limit=100)
    views = [each async for page in pages for each in children(page, "drafts")]
    return {each.get("id"): child(each, "draft") for each in views}


async def _draft(call: Call, key: str) -> Any:
    return (await _drafts(call)).get(key)


async def _conversation_muted(call: Call, key: str) -> Any:
    return bool((await read_conversation(call, key)).view.get("muted")) or None


async def _reaction(call: Call, key: str) -> Any:
    conversation, message, emoji = key.split(" ", 2)
    view = await find_message(call, conversation, message)
    return _HIDDEN if view is None else has_reacted(view, call.did, emoji) or None


def _field(name: str) -> Callable[[Json], str | None]:
    return lambda body: body.get(name)


DRAFT = Setting(
    "draft",
    ("draft.createDraft", "draft.updateDraft"),
    "draft.deleteDraft",
    lambda body: body.get("id") or child(body, "draft").get("id"),
    _draft,
    lambda body: child(child(body, "draft"), "draft") or body["draft"],
)
REACTION = Setting(
    "reaction",
    (f"{CHAT}.convo.addReaction",),
    f"{CHAT}.convo.removeReaction",
    "{0[convoId]} {0[messageId]} {0[value]}".format,
    _reaction,
)
_NOTIFICATIONS = Setting(
    "notification setting",
    ("notification.putPreferencesV2",),
    None,
    lambda body: next(iter(body)),
    _notifications,
    lambda body: next(iter(body.values())),
)
_SETTINGS = {
    method: setting
    for setting in (
        Setting(
            "mute",
            ("graph.muteActor",),
            "graph.unmuteActor",
            _field("actor"),
            _mute,
            lambda body: [bool(body.get(each)) for each in ("onlyReposts", "onlyQuoteposts")],
        ),
        Setting(
            "mute of the thread",
            ("graph.muteThread",),
            "graph.unmuteThread",
            _field("root"),
            _flag("threadMuted"),
        ),
        Setting(
            "mute of the list",
            ("graph.muteActorList",),
            "graph.unmuteActorList",
            _field("list"),
            _flag("muted"),
        ),
        Setting(
            "bookmark",
            ("bookmark.createBookmark",),
            "bookmark.deleteBookmark",
            _field("uri"),
            _bookmark,
        ),
        Setting(
            "subscription",
            ("notification.putActivitySubscription",),
            None,
            _field("subject"),
            _subscription,
            _subscribed,
        ),
        Setting(
            "mute of the conversation",
            (f"{CHAT}.convo.muteConvo",),
            f"{CHAT}.convo.unmuteConvo",
            _field("convoId"),
            _conversation_muted,
        ),
        REACTION,
        _NOTIFICATIONS,
        DRAFT,
    )
    for method in (*setting.setters, setting.clearer)
}


@frozen
class SettingReversal:
    setting: Setting
    subject: str
    after: Any
    inverse: str
    body: Json

    @classmethod
    def of(cls, effect: ProcedureEffect) -> "SettingReversal | None":
        """None if there is no way back."""
        setting, body = _SETTINGS.get(effect.method), effect.inverse_body
        if not (setting and effect.inverse and body):
            return None
        key = setting.key(effect.body) or setting.key(body) or ""
        return cls(setting, key, setting.left_by(effect.method, effect.body), effect.inverse, body)

    @property
    def before(self) -> Any:
        return self.setting.left_by(self.inverse, self.body)

    @property
    def place(self) -> str:
        return f"{self.setting.noun} {self.subject}"

    @property
    def action(self) -> str:
        return f"{'remove' if self.before is None else 'restore'} the {self.setting.noun}"

    def claim(self, reverter: Reverter) -> None:
        self._revert(reverter, self.before)

    def _revert(self, reverter: Reverter, now: Any) -> Any:
        revert = reverter.fields if self.setting is _NOTIFICATIONS else reverter.whole
        return revert(self.before, self.after, now)

    async def decide(self, call: Call, scene: Scene, reverter: Reverter) -> Verdict:
        now = await scene.at(self.place, lambda: self.setting.read(call, self.subject))
        if now is _HIDDEN:
            return Verdict("impossible", "The network does not show how it stands now.")
        # A draft comes back under a new id, so only its words tell that it has.
        if self._makes_draft and self.before in (await _drafts(call)).values():
            return MOOT
        return verdict_of(reverter, now, now, self._revert(reverter, now))

    async def perform(self, call: WriteCall, verdict: Verdict) -> None:
        body = {self.subject: verdict.wanted} if self.setting is _NOTIFICATIONS else self.body
        name = self.inverse.removeprefix(f"{CHAT}.")
        await call.procedure((Method.appview if name == self.inverse else Method.chat)(name), body)
        if not self._makes_draft:
            await wait_until_visible(
                call,
                lambda: self.setting.read(call, self.subject),
                lambda now: now == verdict.wanted,
            )

    @property
    def _makes_draft(self) -> bool:
        return self.setting is DRAFT and self.after is None


def why_not(effect: ProcedureEffect) -> str:
    """For an effect with no `SettingReversal`."""
    if effect.method == SEND_MESSAGE:
        return "A direct message cannot be taken back from whoever received it."
    if effect.method in _SETTINGS or effect.method == "actor.putPreferences":
        return "What it replaced is not known."
    return "The service has no way to take it back."
