"""
What one call writes, noted in the activity before each request leaves.

Until the call ends, its rows say `write_outcome_unknown`, which is also the truth after a crash.
Effects are read off the requests, so a tool need declare none but a procedure's inverse.
"""

from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import suppress

from attrs import define, evolve, field, frozen
from twisted.internet.defer import Deferred
from twisted.logger import Logger

from at_mcp.accounts.grants import Grant
from at_mcp.accounts.runtime import Runtime
from at_mcp.errors import CallError, Code, CredentialRefused, Refused
from at_mcp.protocol.methods import Method
from at_mcp.protocol.network import CHAT
from at_mcp.protocol.records import Record, record_cid
from at_mcp.protocol.syntax import AtUri, Json, format_time
from at_mcp.social.fields import child
from at_mcp.store.activity import Activity, ActivityRow, Kind
from at_mcp.store.effects import Effect, PreferencesEffect, ProcedureEffect, RecordEffect
from at_mcp.util.deferreds import Deadline

# The method, and the body, that would put back what a procedure replaces.
Inverse = tuple[str, Json]
# A disk that is full or silent must not stop a mute or a deletion.
_PATIENCE_SECONDS = 2
_PUT_PREFERENCES = "actor.putPreferences"
SEND_MESSAGE = f"{CHAT}.convo.sendMessage"
_ACKNOWLEDGEMENTS = (
    "notification.updateSeen",
    "feed.sendInteractions",
    f"{CHAT}.convo.updateRead",
    f"{CHAT}.convo.updateAllRead",
)
_KINDS: dict[str | None, Kind] = {
    "feed.post": "posts",
    "feed.like": "likes",
    "feed.repost": "reposts",
    "graph.follow": "follows",
}


@frozen
class Summary:
    """What a call's arguments and receipt say of one thing that it wrote, or tried to."""

    subject: str | None = None
    target: str | None = None
    text: str | None = None
    public: bool = False
    private_text: str | None = None


@define(eq=False)
class Trail:
    """One call's effects, and its rows in the activity. Only an undo writes without a tool."""

    _runtime: Runtime
    _did: str
    _grant: Grant
    tool: str = "undo"
    # As the call last read them, which is what its writes replace.
    preferences: list[Json] = field(factory=list, init=False)
    # The other account of a conversation, which no request to the chat service names.
    correspondent: str | None = field(default=None, init=False)
    _private_text: str | None = field(default=None, init=False)
    _records: dict[str, Json] = field(factory=dict, init=False)
    _effects: list[Effect] = field(factory=list, init=False)
    _at: str | None = field(default=None, init=False)
    _ids: list[int] = field(factory=list, init=False)
    _log = Logger()

    def saw(self, record: Record) -> None:
        self._records[record.uri] = record.value
        for place, effect in enumerate(self._effects):
            match effect:
                case RecordEffect("create", record.uri, confirmed=False):
                    self._effects[place] = evolve(effect, cid=record.cid, confirmed=True)

    async def around(
        self,
        send: Callable[[], Awaitable[Json]],
        method: Method,
        body: Json,
        inverse: Inverse | None,
        deadline: Deadline,
    ) -> Json:
        """Save what this request would do, `send` it, and note what became of it."""
        if not (effects := list(self._effects_of(method, body, inverse))):
            return await send()
        earlier = self._effects
        effects = [await self._without_secrets(each) for each in effects]
        self._effects = earlier + effects
        with suppress(CallError):
            await deadline.within(_PATIENCE_SECONDS, self.end(Code.write_outcome_unknown.name))
        try:
            answer = await send()
        except (Refused, CredentialRefused):
            self._effects = earlier
            raise
        self._effects = earlier + list(_confirmed(effects, answer))
        return answer

    def end(self, outcome: str, summaries: Sequence[Summary] = (Summary(),)) -> Deferred[None]:
        """Save the call's rows. It never fails, and cancelling it does not stop the saving."""
        self._at = self._at or format_time(self._runtime.clock.seconds())
        blank = ActivityRow(self._at, self._grant.id, self.tool, outcome, label=self._grant.name)
        groups = _by_post(self._effects, self._runtime.network.nsid("feed.post"))
        if len(groups) > 1:
            rows = [self._row(blank, Summary(), each) for each in groups]
        elif self._effects:
            rows = [self._row(blank, summaries[0], self._effects)]
        else:
            rows = [self._row(blank, each, []) for each in summaries]
        saved: Deferred[None] = Deferred()
        saving = Activity(self._runtime.database).record(self._did, rows, self._ids)
        saving.addErrback(lambda why: self._log.warn("Activity: {why}", why=why.value))
        saving.chainDeferred(saved)
        return saved

    async def _without_secrets(self, effect: Effect) -> Effect:
        """A call's arguments were checked, but what it replaces may be a leak being cleaned up."""
        match effect:
            case RecordEffect("update" | "delete"):
                replaced: object = effect.before
                bare: Effect = evolve(effect, before=None, after=None)
            case PreferencesEffect():
                replaced, bare = effect.before, ProcedureEffect(_PUT_PREFERENCES, {})
            case ProcedureEffect(inverse_body=dict()):
                replaced, bare = effect.inverse_body, ProcedureEffect(effect.method, {})
            case _:
                return effect
        try:
            await self._runtime.secrets.check({"replaced": " ".join(_strings(replaced))})
        except CallError:
            return bare
        return effect

    def _row(self, blank: ActivityRow, summary: Summary, effects: list[Effect]) -> ActivityRow:
        subject = target = text = kind = None
        public = summary.public
        match effects:
            case [RecordEffect() as first, *_]:
                value, subject = first.after or first.before or {}, first.uri
                target, text = _target(value), value.get("text")
                collection = self._runtime.network.local(AtUri.parse(subject).collection)
                kind = "deletes" if first.action == "delete" else _KINDS.get(collection, "other")
                public = kind == "posts" and first.confirmed and bool(text)
            case [ProcedureEffect(body=body), *_]:
                subject, target, kind = body.get("convoId"), _target(body), "other"
                if any(getattr(each, "method", None) == SEND_MESSAGE for each in effects):
                    kind = "messages"
            case [_, *_]:
                kind = "other"
        return evolve(
            blank,
            subject=subject if kind == "posts" else summary.subject or subject,
            target=target or self.correspondent or summary.target,
            text=text if isinstance(text, str) else summary.text,
            private_text=self._private_text or summary.private_text,
            kind=kind,
            public=public,
            effects=tuple(effects),
        )

    def _effects_of(self, method: Method, body: Json, inverse: Inverse | None) -> Iterator[Effect]:
        if method.name.startswith("com.atproto.repo."):
            yield from map(self._record_effect, body.get("writes", [body]))
        elif method.name == _PUT_PREFERENCES:
            before, after = self.preferences, body["preferences"]
            yield PreferencesEffect(_differing(before, after), _differing(after, before))
        elif method.name not in _ACKNOWLEDGEMENTS and inverse != (method.name, body):
            yield ProcedureEffect(method.name, self._set_apart(body), *(inverse or (None, None)))

    def _set_apart(self, body: Json) -> Json:
        """`body` without the words of a message, or of a report that may quote one."""
        match body:
            case {"convoId": _, "message": {"text": str(words)}, **rest}:
                self._private_text = words
                return {"convoId": body["convoId"], **rest}
            case {"reason": str(words), **rest} if "convoId" in child(body, "subject"):
                self._private_text = words
                return rest
        return body

    def _record_effect(self, write: Json) -> RecordEffect:
        uri = str(AtUri(self._did, write["collection"], write["rkey"]))
        before, after, cid = self._records.get(uri), write.get("record", write.get("value")), None
        if after is None:
            return RecordEffect("delete", uri, before=before)
        # Another client's field may be one that has no CID, such as a fraction.
        with suppress(ValueError):
            cid = record_cid(after)
        if write.get("swapRecord") or write.get("$type", "").endswith("#update"):
            return RecordEffect("update", uri, cid, before, after)
        return RecordEffect("create", uri, cid, after=after)


def _confirmed(effects: list[Effect], answer: Json) -> Iterator[Effect]:
    results = answer.get("results")
    if not (isinstance(results, list) and len(results) == len(effects)):
        results = [answer] if len(effects) == 1 else [None] * len(effects)
    for effect, result in zip(effects, results, strict=True):
        match effect, result:
            case RecordEffect("delete", before=None), _ if not answer.get("commit"):
                pass
            case RecordEffect("create" | "update") as written, {"cid": str(cid)}:
                yield evolve(written, cid=cid, confirmed=True)
            case ProcedureEffect("draft.createDraft") as made, {"id": str(key)}:
                # Only the answer says which draft it is.
                yield evolve(
                    made, inverse="draft.deleteDraft", inverse_body={"id": key}, confirmed=True
                )
            case _:
                yield evolve(effect, confirmed=True)


def _by_post(effects: list[Effect], posts: str) -> list[list[Effect]]:
    """Each new post with its gates, which share its key; or else all as one."""
    groups: dict[str, list[Effect]] = {}
    for effect in effects:
        if not isinstance(effect, RecordEffect) or effect.action != "create":
            return [effects]
        uri = AtUri.parse(effect.uri)
        if uri.collection != posts and uri.key not in groups:
            return [effects]
        groups.setdefault(uri.key, []).append(effect)
    return list(groups.values())


def _differing(entries: list[Json], others: list[Json]) -> list[Json]:
    def of_type(kind: object, among: list[Json]) -> list[Json]:
        return [each for each in among if each.get("$type") == kind]

    kinds = {str(each.get("$type")) for each in entries}
    changed = [kind for kind in kinds if of_type(kind, entries) != of_type(kind, others)]
    return [each for each in entries if each.get("$type") in changed]


def _strings(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _strings(each)


def _target(value: Json) -> str | None:
    """The account or record that a record, or a procedure's body, is aimed at."""
    match value:
        case (
            {"reply": {"parent": {"uri": str(target)}}}
            | {"embed": {"record": {"uri": str(target)} | {"record": {"uri": str(target)}}}}
            | {"subject": str(target) | {"uri": str(target)} | {"did": str(target)}}
            | {"actor": str(target)}
            | {"root": str(target)}
            | {"list": str(target)}
            | {"uri": str(target)}
        ):
            return target
    return None
