"""The other end of the wire: the fake PDS, and a consumer of each account's events."""

import re
from collections import defaultdict
from random import Random

from attrs import evolve

from at_mcp.protocol.records import record_cid
from at_mcp.protocol.syntax import KeyMaker
from support.hosting import FIRST_PDS
from support.pds import STRANGER, FakePds, did_of


class Remote(FakePds):
    def __init__(self, clock, **options):
        super().__init__(clock.seconds, token_seconds=240, refreshes_once=True, **options)
        for name in ("hooked", "inboxed"):
            self.register(name, FIRST_PDS)
        # The URIs of the notifications that were filed in the past.
        self.backdated = set()
        # The URIs that each account's consumer has taken, repeats included.
        self.received = defaultdict(list)
        self.received_messages = defaultdict(list)
        self._keys = KeyMaker(Random(0))

    def read(self, request, call=None):
        """The rules need to know whose a request is, even by a handle that has lapsed."""
        asked = super().read(request, call)
        name = asked.did is None and re.search("hooked|inboxed", f"{request.url} {asked.arguments}")
        return evolve(asked, did=did_of(name[0])) if name else asked

    def notify(self, did, reason, ago=0):
        row = self.notifications[did].add(reason, self.seconds() - ago, STRANGER)
        # With a key that `reply` takes.
        row["uri"] = f"{row['uri'].rpartition('/')[0]}/{self._keys.next(self.seconds())}"
        if ago:
            self.backdated.add(row["uri"])

    def events(self, did):
        """The notifications that its consumer is owed, oldest first."""
        return [row for row in self.notifications[did].rows if row["reason"] != "follow"]

    def take(self, did, event):
        if event.get("reason") == "message":
            self.received_messages[did].append(event["message"])
        else:
            self.received[did].append(event["uri"])

    def _events(self, asked):
        self.take(asked.did, asked.arguments)
        return {}

    def _getPosts(self, asked):
        """The stranger has made every post that an agent asks about."""
        record = {"text": "hello"}
        view = {"author": {"did": STRANGER}, "record": record, "cid": record_cid(record)}
        return {"posts": [view | {"uri": uri, "viewer": {}} for uri in asked.arguments["uris"]]}
