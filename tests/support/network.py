"""Bluesky's reference servers or the fake PDS, and people who use them directly, without at-mcp."""

import json
import os
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path

import httpx
import pytest
from attrs import define, evolve

from at_mcp.protocol.syntax import format_time
from at_mcp.sandbox.launcher import LAUNCHER
from support.chat import CHAT_DID
from support.loopback import LoopbackPds
from support.pds import PASSWORD

_client = httpx.Client(timeout=60, trust_env=False)


@contextmanager
def reference_network(**switches):
    """TEST_NETWORK may name a file that holds the ready line of a network already running."""
    if not switches and (path := os.environ.get("TEST_NETWORK")):
        yield ReferenceNetwork(json.loads(Path(path).read_text()))
        return
    environment = os.environ | {"TMPDIR": "/tmp"} | switches
    with subprocess.Popen(
        ["bash", LAUNCHER], stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=environment
    ) as process:
        yield ReferenceNetwork(json.loads(process.stdout.readline()))


@pytest.fixture
def on_the_fake(request):
    """Say `network = on_the_fake` in a module, and only tests marked `reference` need Node."""
    real = request.node.get_closest_marker("reference")
    return request.getfixturevalue("reference" if real else "fake")


@define
class ReferenceNetwork:
    """Its methods, and a person's, block: the servers never call back into a test."""

    services: dict

    def control(self, route, **body):
        response = _client.post(f"{self.services['control_url']}/{route}", json=body)
        assert response.is_success, response.text
        return response.json()

    def settle(self):
        """Wait until the AppView has every write so far."""
        self.control("settle")

    def person(self, host="first"):
        """`host` is the PDS that they live on: `first` or `second`."""
        return Person(self, **self.control("account", host=host), host=host)

    def url_of(self, host):
        return self.services[{"first": "pds_url", "second": "second_pds_url"}[host]]


class FakeNetwork:
    """As `ReferenceNetwork`, for tests that need no more of a server than the fake PDS has."""

    def __init__(self):
        self.pds = LoopbackPds()
        self.services = dict.fromkeys(("pds_url", "plc_url", "appview_url"), self.pds.url)
        self.services |= {"appview_did": "did:plc:appview", "labeler_did": "did:plc:labeler"}
        self.services["chat_did"] = CHAT_DID

    def control(self, route, did, applied, host):
        assert route == "takedown"
        self.pds.homes[did].status = "takendown" if applied else "active"
        self.pds.revoke_refresh_tokens(did)

    def settle(self):
        """It indexes as it commits."""

    def person(self):
        with self.pds.lock:
            home = self.pds.register(f"person{len(self.pds.homes)}", self.pds.url)
            self.pds.honour(token := f"{home.handle}'s own", home.did, self.pds.url, "access")
        return Person(self, home.handle, home.did, PASSWORD, PASSWORD, token)

    def url_of(self, host):
        return self.pds.url


@define
class Person:
    """Method and collection names are whole, as in `app.bsky.feed.post`."""

    network: ReferenceNetwork
    handle: str
    did: str
    app_password: str
    password: str
    token: str
    host: str = "first"

    def send(self, verb, method, headers=(), **options):
        url = f"{self.network.url_of(self.host)}/xrpc/{method}"
        headers = {"authorization": f"Bearer {self.token}", **dict(headers)}
        response = _client.request(verb, url, headers=headers, **options)
        assert response.is_success, response.text
        return response

    def request(self, verb, method, headers=(), **options):
        response = self.send(verb, method, headers, **options)
        return response.json() if response.content else {}

    def query(self, method, **parameters):
        return self.request("GET", method, params=parameters)

    def procedure(self, method, **body):
        return self.request("POST", method, json=body)

    def upload(self, data, mime_type="image/png"):
        headers = {"content-type": mime_type}
        return self.request("POST", "com.atproto.repo.uploadBlob", headers, content=data)["blob"]

    def create(self, collection, rkey=None, **fields):
        """Returns the record's strong reference: its `uri` and `cid`."""
        record = {"$type": collection, "createdAt": format_time(time.time()), **fields}
        key = {"rkey": rkey} if rkey else {}
        made = self.procedure(
            "com.atproto.repo.createRecord",
            repo=self.did,
            collection=collection,
            record=record,
            **key,
        )
        return {"uri": made["uri"], "cid": made["cid"]}

    def delete(self, uri):
        *_, collection, rkey = uri.split("/")
        self.procedure(
            "com.atproto.repo.deleteRecord", repo=self.did, collection=collection, rkey=rkey
        )

    def post(self, text, **fields):
        return self.create("app.bsky.feed.post", text=text, **fields)

    def reply(self, parent, text, root=None, **fields):
        return self.post(text, reply={"parent": parent, "root": root or parent}, **fields)

    def mention(self, other, text="hello"):
        name = f"@{other.handle}"
        facet = {
            "index": {"byteStart": 0, "byteEnd": len(name)},
            "features": [{"$type": "app.bsky.richtext.facet#mention", "did": other.did}],
        }
        return self.post(f"{name} {text}", facets=[facet])

    def follow(self, other):
        return self.create("app.bsky.graph.follow", subject=other.did)

    def block(self, other):
        return self.create("app.bsky.graph.block", subject=other.did)

    def permit_messages(self):
        """Swap `app_password` for one with access to messages. Returns the person."""
        given = {"name": "messages", "privileged": True}
        made = self.procedure("com.atproto.server.createAppPassword", **given)
        self.app_password = made["password"]
        return self

    def allow_incoming(self, whom="all"):
        """Say who may write: `all`, `following` or `none`. Returns the person."""
        collection = "chat.bsky.actor.declaration"
        record = {"$type": collection, "allowIncoming": whom}
        given = {"repo": self.did, "collection": collection, "rkey": "self", "record": record}
        self.procedure("com.atproto.repo.putRecord", **given)
        return self

    def chat(self, method, **given):
        """`method` follows `chat.bsky.convo.`, or else `chat.bsky.`, as `group.createGroup`."""
        headers = {"atproto-proxy": f"{self.network.services['chat_did']}#bsky_chat"}
        nsid = f"chat.bsky.{method}" if "." in method else f"chat.bsky.convo.{method}"
        if nsid.split(".")[-1].startswith(("get", "list")):
            return self.request("GET", nsid, headers, params=given)
        return self.request("POST", nsid, headers, json=given)

    def conversation(self, other):
        """The id of the one between the two, which this opens if need be."""
        return self.chat("getConvoForMembers", members=[other.did])["convo"]["id"]

    def message(self, to, text="hello", **fields):
        """`to` is a person or a conversation's id. Returns the message, with its `convoId`."""
        convo = to if isinstance(to, str) else self.conversation(to)
        sent = self.chat("sendMessage", convoId=convo, message={"text": text, **fields})
        return sent | {"convoId": convo}

    def messages(self, to):
        """The last hundred of a conversation, oldest first. `to` is as for `message`."""
        convo = to if isinstance(to, str) else self.conversation(to)
        return self.chat("getMessages", convoId=convo, limit=100)["messages"][::-1]

    def rename(self):
        self.handle = f"new-{self.handle}"
        self.procedure("com.atproto.identity.updateHandle", handle=self.handle)
        self.network.settle()

    def deactivate(self):
        self.procedure("com.atproto.server.deactivateAccount")
        self.network.settle()

    def activate(self):
        self.request("POST", "com.atproto.server.activateAccount")
        self.network.settle()

    def take_down(self, applied=True):
        self.network.control("takedown", did=self.did, applied=applied, host=self.host)

    def copy_to_second_pds(self):
        """The first half of a migration. Returns the person there, who is not yet active."""
        method = "com.atproto.server.createAccount"
        audience = self.network.services["pds_did"]
        proof = self.query("com.atproto.server.getServiceAuth", aud=audience, lxm=method)
        name = self.handle.removesuffix(".test")
        new = evolve(self, host="second", handle=f"{name}.second", token=proof["token"])
        account = {"handle": new.handle, "email": f"{name}@test.com", "password": new.password}
        new.token = new.procedure(method, did=self.did, **account)["accessJwt"]
        car = self.send("GET", "com.atproto.sync.getRepo", params={"did": self.did}).content
        headers = {"content-type": "application/vnd.ipld.car"}
        new.request("POST", "com.atproto.repo.importRepo", headers, content=car)
        made = new.procedure("com.atproto.server.createAppPassword", name="test")
        new.app_password = made["password"]
        return new

    def sign_identity(self, **changes):
        """A PLC operation that makes these changes to the DID document."""
        token = self.network.control("plc-token", did=self.did, host=self.host)
        signed = self.procedure("com.atproto.identity.signPlcOperation", **token, **changes)
        return signed["operation"]

    def hand_over(self, new):
        """The second half: the DID document names the new PDS, and the account is active there."""
        wanted = new.query("com.atproto.identity.getRecommendedDidCredentials")
        operation = self.sign_identity(**wanted)
        new.procedure("com.atproto.identity.submitPlcOperation", operation=operation)
        new.activate()

    def migrate(self):
        """Move to the second PDS. Returns the person there."""
        self.hand_over(new := self.copy_to_second_pds())
        self.deactivate()
        # With no relay to drop the old PDS's word, the AppView must hear the new one's last.
        new.activate()
        return new

    def readdress(self, url):
        """Have the DID document name another address for the same PDS."""
        service = {"type": "AtprotoPersonalDataServer", "endpoint": url}
        operation = self.sign_identity(services={"atproto_pds": service})
        response = _client.post(f"{self.network.services['plc_url']}/{self.did}", json=operation)
        assert response.is_success, response.text

    def records(self, collection="app.bsky.feed.post"):
        """All that the PDS holds, oldest first, each with its `uri`, `cid` and `value`."""
        found, cursor = [], {}
        while True:
            page = self.query(
                "com.atproto.repo.listRecords",
                repo=self.did,
                collection=collection,
                limit=100,
                **cursor,
            )
            found += page["records"]
            if not page["records"] or "cursor" not in page:
                return found[::-1]
            cursor = {"cursor": page["cursor"]}

    def texts(self):
        return [record["value"]["text"] for record in self.records()]
