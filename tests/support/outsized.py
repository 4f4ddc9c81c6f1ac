"""Views of every kind, and ways to make one cost far more than its size."""

from contextlib import suppress
from copy import copy
from functools import partial

from at_mcp.util import codec
from support.posts import ANY_CID, post_view
from support.views import RICH_ITEM, RICH_NOTIFICATION, RICH_PROFILE

DID = f"did:plc:{'b' * 24}"
LINK = {"$type": "app.bsky.richtext.facet#link", "uri": "https://example.com"}
_POST = RICH_ITEM["post"]
_MADE = {
    "cid": ANY_CID,
    "creator": RICH_PROFILE,
    "description": "About",
    "labels": _POST["labels"],
    "viewer": {"like": _POST["uri"], "blocked": _POST["uri"]},
}
_LIST = _MADE | {"uri": f"at://{DID}/app.bsky.graph.list/l", "name": "List", "purpose": "x"}
_FEED = _MADE | {"uri": f"at://{DID}/app.bsky.feed.generator/f", "displayName": "F", "did": DID}
_PACK = _MADE | {
    "uri": f"at://{DID}/app.bsky.graph.starterpack/p",
    "record": {"name": "Pack", "description": "About", "feeds": [{"uri": _FEED["uri"]}]},
    "list": _LIST,
    "listItemsSample": [{"subject": {"did": DID, "handle": "bob.test"}}],
}
_LABELER = _MADE | {
    "uri": f"at://{DID}/app.bsky.labeler.service/self",
    "subjectTypes": ["account"],
    "policies": {
        "labelValues": ["rude", "porn"],
        "labelValueDefinitions": [{"identifier": "rude", "locales": [{"name": "Rude"}]}],
    },
}
_PICTURE = {"alt": "A cat", "image": {"ref": {"$link": ANY_CID}, "mimeType": "image/png"}}
_EMBEDS = [
    {"$type": "app.bsky.embed.images", "images": [_PICTURE]},
    {"$type": "app.bsky.embed.gallery", "items": [_PICTURE]},
    {"$type": "app.bsky.embed.video", "alt": "Waves"},
    {"$type": "app.bsky.embed.external", "external": {"uri": "https://a.b", "title": "T"}},
    {"$type": "app.bsky.embed.record", "record": {"uri": _POST["uri"], "cid": ANY_CID}},
    {"$type": "com.example.poll"},
]
_QUOTED = {
    "feed.defs#generatorView": _FEED,
    "graph.defs#listView": _LIST,
    "graph.defs#starterPackViewBasic": _PACK,
    "labeler.defs#labelerView": _LABELER,
}
_RECORDS = [_POST["record"] | {"langs": ["en"], "embed": embed} for embed in _EMBEDS]
_POSTS = [
    _POST,
    *(post_view("p", record=record) for record in _RECORDS),
    *(
        post_view(
            "p",
            embed={
                "$type": "app.bsky.embed.record#view",
                "record": view | {"$type": f"app.bsky.{kind}"},
            },
        )
        for kind, view in _QUOTED.items()
    ),
]
LIKE = post_view("l", reason="like", reasonSubject=_POST["uri"]) | {
    "uri": f"at://{DID}/app.bsky.feed.like/l",
    "record": {"$type": "app.bsky.feed.like", "subject": {"uri": _POST["uri"], "cid": ANY_CID}},
}
_RELATED = [_POST | {"$type": "app.bsky.feed.defs#postView"}, RICH_PROFILE, _PACK]
_GROUPS = [
    {"$type": "x#likeGroup", "post": _POST["uri"], "items": [{"actor": DID}]},
    {"$type": "x#replyNotification", "post": _POST["uri"]},
    {"$type": "x#followGroup", "items": [{"actor": DID, "starterPack": _PACK["uri"]}]},
]
_DRAFT_POST = {
    "text": "Soon",
    "embedImages": [{"alt": "A cat"}],
    "embedExternals": [{"uri": "https://example.com"}],
}
EXAMPLES = {
    "post": _POSTS,
    "feed item": [RICH_ITEM],
    "bookmark": [{"item": _POST, "createdAt": _POST["indexedAt"]}],
    "thread": [{"$type": "app.bsky.feed.defs#threadViewPost", "post": post} for post in _POSTS],
    "record": [*_RECORDS, LIKE["record"]],
    "notification": [LIKE, *(RICH_NOTIFICATION | {"record": each} for each in _RECORDS)],
    "groups": [{"groups": [{"kind": kind}], "relatedViews": _RELATED} for kind in _GROUPS],
    "profile": [RICH_PROFILE],
    "member": [{"uri": _POST["uri"], "subject": RICH_PROFILE}],
    "list": [_LIST],
    "feed": [_FEED],
    "starter pack": [_PACK, _PACK | {"feeds": [_FEED]}],
    "labeler": [_LABELER],
    "draft": [{"id": "d", "draft": {"posts": [_DRAFT_POST] * 2, "langs": ["en"]}}],
    "trend": [{"topic": "tea", "description": "Hot", "link": "/tea", "actors": [{"did": DID}]}],
}

# Each grows when it is escaped, fenced, quoted or percent-encoded; or, as `a`, buys room.
_CHARACTERS = [*'aa \x7f\x7f\x7f\x7f\x01\t\n\x85<\\"é“\u202e\ud800\U000e0041', "a\x7f", "a-"]
_JUNK = [None, True, -1, 2**70, 1.5, "", "at://", "0001-01-01T00:00:00+23:59", [], [[]], {}]


def facet(end, features):
    return {"index": {"byteStart": 0, "byteEnd": end}, "features": features}


def outsized(view, random):
    """A copy of `view`, with some of its values swollen or spoiled."""
    for _ in range(random.randint(1, 3)):
        kind = random.choice([str, str, list, list, dict, object])
        found = _near(view, kind)
        change = _junk if kind is object else partial(_swollen, random.choice(_CHARACTERS))
        for path in random.sample(found, min(len(found), random.choice([1, 2, 6]))):
            view = _changed(view, path, change, random)
    return view


def _changed(value, path, change, random):
    if not path:
        return change(value, random)
    key, value = path[0], copy(value)
    with suppress(LookupError, TypeError):
        # An earlier change may have taken the path away.
        value[key] = _changed(value[key], path[1:], change, random)
    return value


def _near(value, kind, above=()):
    """The path to each value of a `kind`, but for those far down or far along a list."""
    found = [above] if above and isinstance(value, kind) else []
    if isinstance(value, dict | list) and len(above) < 12:
        for key, inner in value.items() if isinstance(value, dict) else enumerate(value[:3]):
            found += _near(inner, kind, (*above, key))
    return found


def _junk(value, random):
    junk = random.choice(_JUNK)
    for _ in range(random.choice([0, 0, 0, 100])):
        junk = [junk]
    return junk


def _swollen(characters, value, random):
    count = random.choice([30, 300, 1000, 3000])
    filling = characters * count
    if isinstance(value, str):
        return value[:100] + filling
    if isinstance(value, list):
        small = [each for each in value[:1] if len(codec.encode(each)) < 200]
        entry = random.choice([{}, {}, "", "\x7f", {"val": "porn", "src": DID}, *small])
        numbered = [{"list": str(n), "handle": str(n)} for n in range(count)]
        return random.choice([[entry] * count + value, value + [entry] * count, numbered])
    if isinstance(value, dict):
        facets = random.choice([[facet(count, [{}] * count)], [facet(count, [LINK])] * 200])
        return value | {"text": filling, "facets": facets}
    return value
