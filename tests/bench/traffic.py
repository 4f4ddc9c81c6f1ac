"""Made-up accounts, and Jetstream frames in the live network's sizes and proportions."""

import json
import time
from base64 import b32encode
from hashlib import sha256
from itertools import count, cycle, islice
from pathlib import Path
from random import Random

from at_mcp.protocol.syntax import format_time
from support.jetstream import PATHS, Entry

TIMELINE = (Path(__file__).parents[1] / "data" / "timeline.json").read_bytes()
POSTS = [item["post"] for item in json.loads(TIMELINE)["feed"]]
_POST = "app.bsky.feed.post"
_MIX = {"app.bsky.feed.like": 74, "app.bsky.feed.repost": 13, _POST: 13}
_streams = count()


def did_of(number):
    return f"did:plc:{b32encode(sha256(b'%d' % number).digest()[:15]).decode().lower()}"


def handle_of(number):
    return f"a{number}.test"


class Stream:
    def __init__(self, version="v1"):
        self.name, self.path = str(next(_streams)), PATHS[version]
        self._version = version
        self._numbers = count(1)
        self._began = time.time_ns() // 1000
        self._random = Random(0)

    def noise(self, frames):
        """What strangers do among themselves."""
        collections = self._random.choices(list(_MIX), list(_MIX.values()), k=frames)
        return [self._frame(collection, self._stranger()) for collection in collections]

    def replies(self, accounts, frames):
        """To each account in turn."""
        turns = islice(cycle(accounts), frames)
        return [self._frame(_POST, account.did) for account in turns]

    def mention(self, account):
        """A new post's URI, and its frame."""
        feature = {"$type": "app.bsky.richtext.facet#mention", "did": account.did}
        facet = {"index": {"byteStart": 0, "byteEnd": 7}, "features": [feature]}
        record = {"$type": _POST, "text": "@a.test hello", "facets": [facet]}
        author, key = self._stranger(), POSTS[0]["uri"].rpartition("/")[2]
        frame = self._encoded(next(self._numbers), author, _POST, POSTS[0], record)
        return f"at://{author}/{_POST}/{key}", frame

    def _stranger(self):
        return did_of(-self._random.randrange(1, 10**9))

    def _frame(self, collection, about):
        number = next(self._numbers)
        post = POSTS[number % len(POSTS)]
        key = post["uri"].rpartition("/")[2]
        subject = {"cid": post["cid"], "uri": f"at://{about}/app.bsky.feed.post/{key}"}
        if collection == _POST:
            record = post["record"] | {"reply": {"parent": subject, "root": subject}}
        else:
            record = {"$type": collection, "subject": subject}
        return self._encoded(number, self._stranger(), collection, post, record)

    def _encoded(self, number, author, collection, post, record):
        key = post["uri"].rpartition("/")[2]
        commit = {"rev": key, "operation": "create", "collection": collection, "rkey": key}
        # The daemon passes over a record that is days old.
        commit |= {"record": record | {"createdAt": format_time(time.time())}, "cid": post["cid"]}
        entry = Entry(number, self._began + number, author, commit)
        message = getattr(entry, self._version)()
        return json.dumps(message, ensure_ascii=False, separators=(",", ":")).encode()
