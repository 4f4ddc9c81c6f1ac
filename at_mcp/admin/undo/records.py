"""Reversing the creation, edit or deletion of a record."""

from collections.abc import Sequence
from math import inf

from attrs import frozen

from at_mcp.accounts.call import Call
from at_mcp.accounts.repository import Repository
from at_mcp.accounts.writing import WriteCall
from at_mcp.admin.undo.reversal import CHANGED, MOOT, Scene, Verdict, verdict_of
from at_mcp.protocol.methods import Method
from at_mcp.protocol.records import Record, picture_cid, record_cid
from at_mcp.protocol.syntax import AtUri, Json
from at_mcp.social.gates import POSTGATE, THREADGATE
from at_mcp.social.reverting import Reverter
from at_mcp.store.effects import RecordEffect
from at_mcp.store.journal import Journal

_GATES = {gate.collection: gate for gate in (THREADGATE, POSTGATE)}
_SETS = [gate.set_aside for gate in _GATES.values()]
_POST, _LIST, _ITEM, _PACK = "feed.post", "graph.list", "graph.listitem", "graph.starterpack"
_NOUNS = {
    "graph.listitem": "list member",
    "graph.listblock": "block of the list",
    "graph.starterpack": "starter pack",
    "graph.referencelistoptout": "opt-out",
    "feed.threadgate": "reply rules",
    "feed.postgate": "quote rules",
    "notification.declaration": "setting",
    "actor.contentVisibilityDeclaration": "setting",
}
_IN_ANY_VERSION = ("$type", "createdAt", "post")
_SEARCHED_FOR_SUCCESSORS = 1000


def kind_of(uri: str) -> str:
    """A record's collection without its namespace, as in `feed.post`."""
    return ".".join(AtUri.parse(uri).collection.split(".")[-2:])


def is_new_posts_gate(effect: RecordEffect, together: Sequence[RecordEffect]) -> bool:
    """Such a gate outlives its post, as in the app, since it still governs the replies."""
    return kind_of(effect.uri) in _GATES and any(kind_of(each.uri) == _POST for each in together)


async def listed(call: Call, scene: Scene, collection: str, enough: float = inf) -> list[Record]:
    """The newest records of a collection, as the steps so far have left it."""
    records = await scene.survey(
        f"{enough} {collection}", lambda: Repository(call).all(collection, enough)
    )
    prefix = f"at://{call.did}/{collection}/"
    written = {uri: each for uri, each in scene.written.items() if uri.startswith(prefix)}
    return list(filter(None, ({each.uri: each for each in records} | written).values()))


@frozen
class RecordReversal:
    """`together` are all the records that the same call wrote, in their order."""

    effect: RecordEffect
    together: Sequence[RecordEffect]

    @property
    def place(self) -> str:
        return self.effect.uri

    @property
    def kind(self) -> str:
        return kind_of(self.place)

    @property
    def is_slot(self) -> bool:
        """Whether its key is fixed, so that creating and deleting it are edits like any other."""
        return self.kind in _GATES or AtUri.parse(self.place).key == "self"

    @property
    def action(self) -> str:
        noun = _NOUNS.get(self.kind, self.kind.rpartition(".")[2])
        deletes = self.effect.action == "create" and not self.is_slot
        return f"{'delete' if deletes else 'restore'} the {noun}"

    @property
    def subject(self) -> str:
        match self.effect.after or self.effect.before:
            case {"subject": str(subject) | {"uri": str(subject)}}:
                return subject
        return self.place

    def claim(self, reverter: Reverter) -> None:
        before = self.effect.before or {}
        reverter.fields(before, self.effect.after or {}, before, _SETS)

    async def decide(self, call: Call, scene: Scene, reverter: Reverter) -> Verdict:
        effect = self.effect
        if effect.action != "create" and self.kind in (_POST, "feed.repost"):
            return Verdict("impossible", "Undo never publishes.")
        if effect.action != "create" and effect.before is None:
            return Verdict("impossible", "What it held is not known.")
        found = await _read(call, scene, self.place)
        if self.is_slot or effect.action == "update":
            return await self._edit_back(call, scene, reverter, found)
        if effect.action == "create":
            return await self._delete(call, scene, found)
        return MOOT if found else await self._put_back(call, scene)

    async def perform(self, call: WriteCall, verdict: Verdict) -> None:
        if self.kind == _POST:
            await Journal(call.runtime.database).removing(self.place)
        await Repository(call).swap(
            self.place, verdict.found, verdict.wanted and verdict.wanted.value
        )

    async def _delete(self, call: Call, scene: Scene, found: Record | None) -> Verdict:
        if found is None:
            return Verdict("left", "It is not there.", moot=True)
        if found.cid != self.effect.cid:
            return Verdict("left", CHANGED)
        if user := await self._user(call, scene, found):
            return Verdict("left", user)
        return Verdict("planned", found=found)

    async def _user(self, call: Call, scene: Scene, found: Record) -> str | None:
        """Why what stays still needs this record, if it does."""
        # A call's last record is the one that it was for: a pack, or a profile with its links.
        head = self.together[-1].uri
        if kind_of(head) != self.kind and (whole := await _read(call, scene, head)):
            parts = [whole.value.get("list"), *map(_named, whole.value.get("links") or ())]
            if found.value.get("list", self.place) in parts:
                return "It is part of a record that stays."
        if self.kind not in (_LIST, _PACK):
            return None
        holder, own = found.value.get("list", self.place), {each.uri for each in self.together}
        scene.forget_surveys()
        for kind in (_ITEM, _PACK) if self.kind == _LIST else (_ITEM,):
            for record in await listed(call, scene, call.network.nsid(kind)):
                if record.value.get("list") == holder and record.uri not in own:
                    return f"A {_NOUNS[kind]} that is not being undone depends on it."
        return None

    async def _put_back(self, call: Call, scene: Scene) -> Verdict:
        old = self.effect.before or {}
        holder, own = old.get("list"), {each.uri for each in self.together}
        if isinstance(holder, str) and holder not in own and not await _read(call, scene, holder):
            return Verdict("left", "Its list is gone.")
        if "subject" in old:
            collection = AtUri.parse(self.place).collection
            for other in await listed(call, scene, collection, _SEARCHED_FOR_SUCCESSORS):
                if other.uri not in own and _relation(other.value) == _relation(old):
                    return Verdict("left", "It has been made again since.", moot=True)
        value, note = await _without_lost_pictures(call, scene, old, {})
        return Verdict("planned", note or None, None, self._record(value))

    async def _edit_back(
        self, call: Call, scene: Scene, reverter: Reverter, found: Record | None
    ) -> Verdict:
        before, after = self.effect.before, self.effect.after
        now = found.value if found else None
        # A status's fields make sense only together.
        if not (after and now) or self.kind == "actor.status" or (not before and now == after):
            wanted = reverter.whole(before, after, now)
        else:
            blank: Json = {name: after[name] for name in _IN_ANY_VERSION if name in after}
            wanted = reverter.fields(before or blank, after, now, _SETS)
        note = ""
        if wanted and wanted != now:
            wanted, note = await _without_lost_pictures(call, scene, wanted, now or {})
        if note and wanted == now:
            return Verdict("impossible", note)
        return verdict_of(reverter, found, self._record(now), self._record(wanted), note)

    def _record(self, value: Json | None) -> Record | None:
        return None if value is None else Record(self.place, record_cid(value), value)


async def _read(call: Call, scene: Scene, uri: str) -> Record | None:
    found: Record | None = await scene.at(uri, lambda: Repository(call).get(uri))
    return found


def _named(reference: object) -> object:
    return reference.get("uri") if isinstance(reference, dict) else reference


def _relation(value: Json) -> tuple[object, object]:
    return _named(value.get("subject")), value.get("list")


async def _without_lost_pictures(
    call: Call, scene: Scene, wanted: Json, now: Json
) -> tuple[Json, str]:
    """A PDS deletes a blob once no record names it, and refuses a record that names it after."""

    async def blobs() -> set[str]:
        pages = call.pages(Method.pds("com.atproto.sync.listBlobs"), did=call.did, limit=1000)
        return {cid async for page in pages for cid in page.get("cids") or ()}

    lost = [
        name
        for name, value in wanted.items()
        if isinstance(value, dict) and value.get("$type") == "blob" and value != now.get(name)
        if picture_cid(wanted, name) not in await scene.survey("blobs", blobs)
    ]
    note = f"The old {' and '.join(lost)} cannot come back: the host has deleted the picture."
    return {name: each for name, each in wanted.items() if name not in lost}, note if lost else ""
