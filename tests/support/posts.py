"""Many posts at once, and answers about posts that no real service would give."""

import time
from itertools import pairwise
from random import Random

from at_mcp.protocol.syntax import KeyMaker, format_time

POST = "app.bsky.feed.post"
# The services never compare a reply's CIDs with the posts that they name.
ANY_CID = "bafyreifzhihe2uk4uojjqy3jtmbge7vl2qaczchd5kbyjh222tuvtpnhi4"
_keys = KeyMaker(Random(0))


def new_uris(person, count):
    return [f"at://{person.did}/{POST}/{_keys.next(time.time())}" for _ in range(count)]


def replying(parent, root):
    return {"parent": {"uri": parent, "cid": ANY_CID}, "root": {"uri": root, "cid": ANY_CID}}


def write_posts(person, records):
    """`records` maps each new URI to its fields. They are dated in order, a millisecond apart."""
    start = time.time() - len(records) / 1000
    writes = [
        {
            "$type": "com.atproto.repo.applyWrites#create",
            "collection": POST,
            "rkey": uri.split("/")[-1],
            "value": {"$type": POST, "createdAt": format_time(start + n / 1000), **fields},
        }
        for n, (uri, fields) in enumerate(records.items())
    ]
    for first in range(0, len(writes), 200):
        batch = writes[first : first + 200]
        person.procedure("com.atproto.repo.applyWrites", repo=person.did, writes=batch)


def write_chain(person, count):
    """Posts `0` to `count - 1`, each answering the one before. Returns their URIs."""
    uris = new_uris(person, count)
    records = {uri: {"text": str(n)} for n, uri in enumerate(uris)}
    for parent, uri in pairwise(uris):
        records[uri]["reply"] = replying(parent, uris[0])
    write_posts(person, records)
    return uris


def post_view(name, text=None, at=1_700_000_000, record=(), **fields):
    """The AppView's view of a post whose key, and by default whose text, is `name`."""
    when = format_time(at)
    return {
        "uri": f"at://did:plc:{'a' * 24}/{POST}/{name}",
        "cid": ANY_CID,
        "author": {"did": f"did:plc:{'a' * 24}", "handle": "alice.test"},
        "record": {
            "$type": POST,
            "text": str(name) if text is None else text,
            "createdAt": when,
            **dict(record),
        },
        "indexedAt": when,
        **fields,
    }


def serving_feed(views, limited=True, honest_cursor=True):
    """A fault that pages through `views`, newest first, as they are at each request."""

    async def fault(exchange):
        [limit], [after] = exchange.parameters["limit"], exchange.parameters.get("cursor", [None])
        start = [view["uri"] for view in views].index(after) + 1 if after else 0
        end = start + (int(limit) if limited else 30)
        last = end if honest_cursor else start + 30
        cursor = {"cursor": views[last - 1]["uri"]} if last < len(views) else {}
        exchange.respond(200, {"feed": [{"post": view} for view in views[start:end]], **cursor})

    return fault


def texts(items):
    return [item["raw_text"] for item in items]


async def every_page(agent, tool, **arguments):
    pages = [await agent.call(tool, **arguments)]
    while pages[-1]["cursor"]:
        assert f"cursor: {pages[-1]['cursor']}" in pages[-1].text
        assert len(pages) < 100
        pages.append(await agent.call(tool, **arguments, cursor=pages[-1]["cursor"]))
    assert all(len(page.text) <= 40_000 for page in pages)
    return pages
