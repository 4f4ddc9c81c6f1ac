"""An `Http` that loses, delays, repeats and refuses."""

from contextvars import ContextVar

from attrs import evolve
from twisted.internet.defer import Deferred

from at_mcp.xrpc.http import AnswerLost, NeverSent
from simulation.manners import Manners
from support.pds import answer

# Twisted carries it into all the work that a tool call starts.
current_call = ContextVar("current_call", default=None)
FAULTS = (
    "unreachable",
    "request lost",
    "answer lost",
    "request late",
    "request late, connection lost",
    "answer late",
    "request repeated",
    "request repeated late",
    "answer garbled",
    "502 before",
    "502 after",
    "429",
)


class Wire:
    """One process's connections. What it has sent goes on arriving after it is `cut`."""

    def __init__(self, world):
        self._world = world
        self._manners = Manners(world)
        self._waiting = []
        self._cut = False

    def cut(self):
        self._cut = True
        for reply in list(self._waiting):
            reply.cancel()

    async def send(self, request):
        if self._cut:
            raise NeverSent("the process is dead")
        world, asked = self._world, self._world.remote.read(request, current_call.get())
        world.rules.sent(asked)
        self._manners.sent(asked)
        fault = world.wire_fault(asked)
        world.note(fault or "request", asked.host, asked.did, asked.method, *asked.creates)
        reply = Deferred(lambda reply: reply.errback(AnswerLost("it was cancelled")))
        self._waiting.append(reply)
        try:
            self._carry(asked, fault, reply)
            self._manners.heard(asked, heard := await reply)
            return heard
        finally:
            self._waiting.remove(reply)

    def _carry(self, asked, fault, reply):
        world = self._world
        later, handle = world.clock.callLater, world.remote.handle
        soon, late = world.random.uniform(0.01, 0.5), world.random.uniform(3, 60)
        lost = AnswerLost("the connection ended")

        def end(outcome):
            if not reply.called:
                (reply.errback if isinstance(outcome, Exception) else reply.callback)(outcome)

        def arrive(after, back=soon, spoil=lambda answer: answer):
            later(after, lambda: later(back, end, spoil(handle(asked))))

        match fault:
            case None:
                arrive(soon)
            case "unreachable":
                later(soon, end, NeverSent("no connection could be made"))
            case "request lost":
                later(world.random.choice([soon, late]), end, lost)
            case "answer lost":
                arrive(soon, spoil=lambda _: lost)
            case "request late":
                arrive(late)
            case "request late, connection lost":
                later(soon, end, lost)
                later(late, handle, asked)
            case "answer late":
                arrive(soon, late)
            case "request repeated":
                # A gateway tried twice, and passes on the second answer. Limits count it once.
                arrive(soon, spoil=lambda first: self._again(asked, first))
            case "request repeated late":
                arrive(soon, spoil=lambda answer: self._echo(asked, answer, late))
            case "answer garbled":
                arrive(soon, spoil=lambda answer: evolve(answer, body=answer.body[:-1]))
            case "502 before":
                later(soon, end, answer(502, {}))
            case "502 after":
                arrive(soon, spoil=lambda _: answer(502, {}))
            case "429":
                later(soon, end, answer(429, {}, **{"retry-after": str(int(late))}))

    def _again(self, asked, first):
        if first.status == 429:
            return first
        return evolve(self._world.remote.serve(asked), headers=first.headers)

    def _echo(self, asked, answer, delay):
        if answer.status == 200:
            self._world.clock.callLater(delay, self._world.remote.handle, asked)
        return answer
