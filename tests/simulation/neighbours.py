"""Those with whom the agents exchange direct messages, and what must hold of those messages."""

from collections import Counter, defaultdict
from itertools import count

from at_mcp.limits import parse_limits
from support.hosting import FIRST_PDS

# No run lasts a day, so each has one window of these budgets.
MESSAGE_LIMITS = parse_limits("likes=1/day,messages=start,messages_sent=4/day")


class Neighbours:
    def __init__(self, world):
        self._world = world
        self._remote = remote = world.remote
        self.dids = [remote.register(name, FIRST_PDS).did for name in ("baker", "gardener")]
        for did in remote.homes:
            uri = f"at://{did}/chat.bsky.actor.declaration/self"
            remote.records[uri] = {"value": {"allowIncoming": "all"}}
        remote.chat.log_page = world.random.choice([2, 100])
        self._numbers = count()
        # The ids of the messages that each account is owed, oldest first.
        self.owed = defaultdict(list)
        # Sent after a crash in the very first start, so perhaps before the first look-back.
        self._too_early = set()

    async def write_to(self, did):
        world, chat = self._world, self._remote.chat
        for _ in range(world.random.choice([1, 2, 6])):
            if self._remote.homes[did].status != "active":
                return
            sender = world.random.choice(self.dids)
            convo = chat.getConvoForMembers(sender, [did])["convo"]["id"]
            sent = chat.sendMessage(sender, convo, {"text": f"hello {next(self._numbers)}"})
            world.note("messaged", did, sent["id"])
            self.owed[did].append(sent["id"])
            if world.process is None and not world.sql.execute("SELECT 1 FROM lanes").fetchone():
                self._too_early.add(sent["id"])
            await world.sleep(world.a_while(world.random.choice([0.01, 10])))

    def sent_by_agents(self, text=None):
        return [
            message
            for conversation in self._remote.chat.conversations.values()
            for message in conversation.messages
            if message["sender"]["did"] not in self.dids and text in (None, message["text"])
        ]

    def behind(self, did):
        return {*self.owed[did]} - {*self._remote.received_messages[did]} - self._too_early

    def judge(self):
        rules, sent = self._world.rules, self.sent_by_agents()
        for text, copies in Counter(each["text"] for each in sent).items():
            rules.require(copies == 1 or text in rules.lapsed, "a message was sent twice", text)
        for did, spent in Counter(each["sender"]["did"] for each in sent).items():
            rules.require(spent <= MESSAGE_LIMITS.messages_sent.limit, "a budget was exceeded", did)
        for did in self._remote.homes:
            owed, came = self.owed[did], [*dict.fromkeys(self._remote.received_messages[did])]
            rules.require(not self.behind(did), "a message was lost", did, *self.behind(did))
            rules.require({*came} <= {*owed}, "an event is not one", did, *came)
            in_order = [each for each in owed if each in came]
            rules.require(came == in_order, "messages were reordered", did, *came)
