"""Agents that do as they are told: in doubt, they repeat the very same call."""

from itertools import count

from attrs import define, field
from twisted.internet.defer import ensureDeferred

from at_mcp.accounts.call import Caller
from at_mcp.accounts.grants import Grant
from at_mcp.service import CATALOGUE
from at_mcp.store.journal import DOUBT_LIFETIME
from at_mcp.toolkit.results import structured
from simulation.rules import KINDS
from simulation.wire import current_call
from support.pds import POST, STRANGER

_SUBJECTS = [f"at://{STRANGER}/{POST}/3kabcdefghij{last}" for last in "klm"]
_TRIES = 4
_TRIES_IN_CALM = 3


@define(eq=False)
class ToolCall:
    number: int
    tool: str
    # Its place in the world's history.
    began: int
    told: dict | None = field(default=None, repr=lambda told: str(told and told.get("message")))

    @property
    def denied_change(self):
        """Every failure says that nothing changed, unless it admits otherwise."""
        match self.told:
            case None | {"outcome": "unknown"} | {"code": "partially_written"}:
                return False
        return "code" in self.told or self.told["unchanged"]


@define
class Intention:
    """One thing that an agent wants published."""

    tool: str
    arguments: dict
    texts: list
    began: float
    receipts: list = field(factory=list)


class Agent:
    def __init__(self, world, name):
        self._world = world
        self._random = world.random
        self._name = name
        self._did = f"did:plc:{name}"
        self._numbers = count()
        self._keyed = []
        # How long it was last told to wait.
        self._wait = 0
        self._acknowledged = set()

    async def call(self, tool, **arguments):
        """What it was told, or None if the daemon was down, died, or was hung up on."""
        world, process = self._world, self._world.process
        caller = Caller(Grant.trusted("grant", messages=world.messages))
        if process is None or not process.listening:
            return None
        call = ToolCall(next(self._numbers), tool, len(world.history))

        async def serve():
            current_call.set(call)
            if (identity := await process.roster.find(self._name)) is None:
                return None

            async def find():
                return identity

            given = CATALOGUE.tools[tool], arguments
            with caller.answering():
                return structured(await process.toolbox.invoke(*given, find, caller))

        def hang_up():
            if not answer.called:
                world.note("hang-up", self._name, call.number)
                caller.leave()
                answer.cancel()

        world.note("call", self._name, call.number, tool, arguments)
        answer = process.ask(serve())
        if world.stormy and self._random.random() < 0.1:
            world.clock.callLater(self._random.expovariate(1), hang_up)
        call.told = told = await answer
        verdict = told and told.get("code", "unchanged" if told.get("unchanged") else "ok")
        world.note(verdict or "no answer", self._name, call.number)
        self._wait = (told or {}).get("retry_after", 60)
        return None if told is None or "code" in told else told

    async def act(self):
        if self._random.random() < 0.2:
            tool = self._random.choice(["like", "repost"])
            await self.call(tool, uri=self._random.choice(_SUBJECTS))
        else:
            await self._publish(self._intend())

    async def message(self):
        text = f"{self._name} {next(self._numbers)}"
        arguments = {"text": text, "actor": self._random.choice(self._world.neighbours.dids)}
        intention = Intention("send_message", arguments, [text], self._world.age)
        if self._random.random() < 0.5:
            arguments["idempotency_key"] = text
            self._keyed.append(intention)
        await self._insist(intention)

    async def read_inbox(self):
        """Returns whether it took anything."""
        random = self._random
        known = (*KINDS, "message") if self._world.messages else KINDS
        kinds = random.sample(known, random.choice([0, 0, 1, 3])) if self._world.stormy else []
        limit, wait = random.choice([3, 20]), random.choice([0, 0, 5])
        answered = {*self._world.rules.answered}
        told = await self.call("get_inbox", limit=limit, kinds=kinds, wait_seconds=wait)
        if not (told and told["items"]):
            return False
        shown = [item["reason"] for item in told["items"]]
        self._world.rules.require({*shown} <= {*(kinds or known)}, "an unwanted kind", *shown)
        ids = [item["id"] for item in told["items"]]
        fresh = self._acknowledged.isdisjoint(ids)
        self._world.rules.require(fresh, "an acknowledged event came again", *ids)
        for item in told["items"]:
            self._world.remote.take(self._did, item)
            if item["reason"] == "message":
                continue
            warned = "reply_in_doubt" in item or "answered" in item["unchecked"]
            unanswered = item["uri"] not in answered
            self._world.rules.require(unanswered or warned, "an answered event came", item["id"])
        first = told["items"][0]
        if POST in (first.get("uri") or "") and self._world.stormy and random.random() < 0.3:
            ids.remove(first["id"])
            await self._answer(first)
        if ids and await self.call("ack_inbox", ids=ids):
            self._acknowledged.update(ids)
        return True

    async def _answer(self, event):
        """Once, and never again: if its receipt is lost, only the inbox can tell."""
        text = f"{self._name} {next(self._numbers)}"
        told = await self.call("reply", uri=event["uri"], text=text, ack=True)
        if told and told["acknowledged"]:
            self._world.note("acknowledged", event["id"])
            self._acknowledged.add(event["id"])

    async def settle(self):
        """Once the faults have ended, each key yields its receipt, unless no message left."""
        for intention in self._keyed:
            if intention.tool == "send_message" and not self._copies(intention):
                await self._try(intention)
                continue
            for _ in range(_TRIES_IN_CALM):
                if await self._try(intention):
                    break
                await self._world.sleep(self._wait)
            else:
                self._world.rules.require(False, "a doubt was never settled", *intention.texts)

    def _intend(self):
        random, text = self._random, f"{self._name} {next(self._numbers)}"
        tool = random.choice(["post", "post", "reply", "post_thread"])
        texts, arguments = [text], {"text": text}
        if tool == "post_thread":
            texts = [f"{text}a", f"{text}b"]
            arguments = {"posts": [{"text": each} for each in texts]}
        if tool == "reply":
            arguments["uri"] = _SUBJECTS[0]
        elif random.random() < 0.3:
            arguments["reply_rule"] = ["nobody"]
        intention = Intention(tool, arguments, texts, self._world.age)
        if random.random() < 0.5:
            arguments["idempotency_key"] = text
            self._keyed.append(intention)
        return intention

    async def _insist(self, intention):
        world, random = self._world, self._random
        for _ in range(_TRIES):
            if intention.receipts or self._lapsed(intention):
                break
            attempt = ensureDeferred(self._try(intention))
            if random.random() < 0.2:
                await world.sleep(random.expovariate(1))
                if not attempt.called:
                    world.note("twin", *intention.texts)
                    await self._try(intention)
            await attempt
            await world.sleep(random.choice([0.1, 2, 20, 60]) * random.random())

    async def _publish(self, intention):
        await self._insist(intention)
        if intention.receipts and self._random.random() < 0.25:
            uri = intention.receipts[0]["uri"]
            if await self.call("delete_post", uri=uri):
                self._world.rules.deleted.add(uri)

    async def _try(self, intention):
        rules = self._world.rules
        told = await self.call(intention.tool, **intention.arguments)
        if self._lapsed(intention):
            rules.lapsed.update(intention.texts)
        if told and intention.tool == "send_message":
            intention.receipts = [told]
            self._world.note("message found" if told["unchanged"] else "message sent")
            rules.require(
                told["id"] in self._copies(intention), "a false receipt", *intention.texts
            )
        elif told:
            intention.receipts = told.get("posts", [told])
            for text, receipt in zip(intention.texts, intention.receipts, strict=True):
                rules.require(receipt["uri"] in rules.uris.get(text, ()), "a false receipt", text)
        return told

    def _copies(self, intention):
        return [each["id"] for each in self._world.neighbours.sent_by_agents(*intention.texts)]

    def _lapsed(self, intention):
        keyless = "idempotency_key" not in intention.arguments
        return keyless and self._world.age - intention.began >= DOUBT_LIFETIME
