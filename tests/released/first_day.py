"""
A new installation's first day: every command is run, and every kind of state is left behind.

`agent` has an inbox, `hooked` has a webhook that has begun to fail, and `resting` is disconnected.
"""

import json
from collections import defaultdict

from released import samples
from released.installation import token_in, until
from support.pds import PASSWORD, did_of


class FirstDay:
    """`printed` is each command's JSON. `known` is what the operator and the agent were told."""

    def __init__(self, installation):
        self.installation, self.remote = installation, installation.remote
        self.printed, self.known = defaultdict(list), {}
        installation.start()
        self._add_accounts()
        self._issue_grants()
        self._hear()
        self._read()
        self._post()
        self._look_around()

    def _run(self, *arguments, **options):
        printed = self.installation.command(*arguments, **options)
        self.printed[arguments[0] if printed["ok"] else f"{arguments[0]}, failing"].append(printed)
        return printed

    def _call(self, tool, code=None, /, **arguments):
        return self.installation.call(self.known["grants"]["manage"], tool, code, **arguments)

    def _add_accounts(self):
        for name in ("agent", "hooked", "resting", "spare"):
            login = ("--handle", f"{name}.test", "--service", self.remote.url, "--password-stdin")
            self._run("add", name, *login, input=PASSWORD)
        self._run("update", "spare", "--password-stdin", input=PASSWORD)
        self._run("remove", "spare")
        self._run("write-quota", "agent", "--limit", "20", "--window-seconds", "7200")
        receiver = ("--url", f"{self.remote.url}/events")
        self._run("delivery", "hooked", *receiver, "--token-file", self.installation.token_file)
        self._run("reconnect", "resting")
        self._run("disconnect", "resting")
        self._run("reload")
        self._run("doctor")

    def _issue_grants(self):
        host = ("--host", "claude-desktop", "--expires-in", "30")
        issued = {
            "manage": self._run("connection", "agent"),
            "read": self._run("connection", "agent", "--scope", "read", *host),
            "revoked": self._run("connection", "agent"),
            "resting": self._run("connection", "resting"),
        }
        self._run("revoke", issued["revoked"]["grant"]["id"])
        self.known["grants"] = {name: token_in(each) for name, each in issued.items()}

    def _hear(self):
        remote = self.remote
        self._call("get_inbox")
        until(lambda: remote.subscribers)
        sent = self._interact("hooked")
        sent.append(remote.stream("mine", samples.post("my own"), did_of("hooked")))
        until(lambda: {json.loads(body)["uri"] for _, body in remote.deliveries} == set(sent))

        remote.receiving = False
        remote.notify("hooked", "mention", "skipped", samples.mention("hooked"))
        remote.notify("hooked", "mention", "polled", samples.mention("hooked"))
        remote.stream("streamed", samples.mention("hooked"))
        until(lambda: 'outbox_pending{account="hooked"} 3' in self.installation.get("/metrics")[2])
        events = self.installation.command("outbox", "hooked")["events"]
        [skipped] = [event["id"] for event in events if event["uri"].endswith("/skipped")]
        self.installation.command("outbox", "hooked", "--skip", skipped)
        until(lambda: 'stalled{account="hooked"} 1' in self.installation.get("/metrics")[2])
        self.known["outbox"] = self._run("outbox", "hooked")["events"]

        count = len(self._interact("agent"))
        until(lambda: self._call("get_inbox")["pending"] == count)
        first, *rest = self._call("get_inbox", limit=50)["items"]
        self._call("ack_inbox", ids=[first["id"]])
        self.known["inbox"] = rest

    def _interact(self, name):
        uris = []
        for n, (reason, record, more) in enumerate(samples.interactions(name)):
            uris.append(self.remote.notify(name, reason, f"{name}-polled-{n}", record, **more))
            uris.append(self.remote.stream(f"{name}-streamed-{n}", record))
        return uris

    def _read(self):
        self.remote.timeline.append(self.remote.view("3kaaaaaaaaaa2", samples.post("read already")))
        assert self._call("get_timeline", since="last_read")["count"] == 1

    def _post(self):
        other = self.remote.timeline[0]["uri"]
        link = {
            "url": "https://web.test/a",
            "title": "A",
            "description": "B",
            "thumb": samples.PICTURE,
        }
        everything = {
            "text": "every argument, café https://web.test/a/rather/long/address/indeed",
            "langs": ["en", "fr"],
            "quote": other,
            "images": [samples.PICTURE | {"alt": "Red"}],
            "labels": ["nudity"],
            "quotes": "disabled",
            "shorten_links": True,
            "reply_rule": ["mentioned"],
        }
        thread = {"posts": [{"text": "first"}, {"text": "second", "link": link}], "reply_to": other}
        calls = [
            (None, "post", {"text": "answered", "idempotency_key": "answered"}),
            ("after", "post", {"text": "in doubt, with a key", "idempotency_key": "doubt"}),
            ("after", "post", {"text": "in doubt, with no key"}),
            ("after", "post", everything),
            ("after", "post_thread", thread),
            ("before", "reply", {"text": "in doubt, and never made", "uri": other}),
        ]
        self.known["posts"] = []
        for self.remote.outage, tool, arguments in calls:
            result = self._call(tool, self.remote.outage and "write_outcome_unknown", **arguments)
            self.known["posts"].append({"tool": tool, "arguments": arguments, "uri": result["uri"]})
        self.remote.outage = None
        card = {"text": "by the operator", "link": {"url": "https://web.test/a"}}
        self._run("call", "agent", "post", json.dumps(card))

    def _look_around(self):
        self._run("call", "agent", "post", "{}", code=1)
        self._run("remove", "nobody", code=1)
        self._run("list")
        self._run("grants")
        self._run("settings")
        self.known["activity"] = self._run("activity", "agent")["activity"]
        rows = {row["id"]: row for row in self._run("status")["accounts"]}
        self.known["write_quota"] = rows["agent"]["write_quota"]
