"""Records that between them fill every field of an event, and a picture."""

from support.loopback import cid_of
from support.pds import POST, STRANGER, did_of

_TIME = "2026-01-01T00:00:00.000Z"
_BLOB = {"$type": "blob", "ref": {"$link": cid_of(0)}, "mimeType": "image/png", "size": 1}
_LIST = {"uri": f"at://{STRANGER}/app.bsky.graph.list/list"}
_LABEL = {"val": "rude", "src": "did:plc:labeler", "neg": False, "exp": _TIME, "uri": STRANGER}
_CARD = {"uri": "https://web.test/a", "title": "A title", "description": "More"}
PICTURE = {
    "data": "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAIAAACQd1PeAAAADElEQVR4nGP4z8AAAAMBAQDJ/pLv"
    "AAAAAElFTkSuQmCC"
}
# All that an AppView may say about a notification and its author.
DECORATED = {
    "labels": [_LABEL],
    "starterPack": {
        "uri": f"at://{STRANGER}/app.bsky.graph.starterpack/p",
        "record": {"name": "P"},
    },
    "author": {
        "did": STRANGER,
        "handle": "stranger.test",
        "displayName": "A stranger",
        "labels": [_LABEL],
        "verification": {"verifiedStatus": "valid", "trustedVerifierStatus": "none"},
        "status": {
            "status": "app.bsky.actor.status#live",
            "isActive": True,
            "expiresAt": _TIME,
            "embed": {"$type": "app.bsky.embed.external#view", "external": _CARD},
        },
        "viewer": {
            **dict.fromkeys(("following", "followedBy", "blocking"), _LIST["uri"]),
            **dict.fromkeys(("blockingByList", "mutedByList"), _LIST),
            **dict.fromkeys(("blockedBy", "muted"), False),
        },
    },
}


def post(text, **fields):
    return {"$type": POST, "text": text, "createdAt": _TIME, **fields}


def mention(name, text="hello", **fields):
    features = [
        {"$type": "app.bsky.richtext.facet#mention", "did": did_of(name)},
        {"$type": "app.bsky.richtext.facet#link", "uri": "https://web.test/a"},
        {"$type": "app.bsky.richtext.facet#tag", "tag": "tea"},
    ]
    facets = [
        {"index": {"byteStart": n, "byteEnd": n + 1}, "features": [feature]}
        for n, feature in enumerate(features)
    ]
    return post(text, facets=facets, **fields)


def _embed(kind, **fields):
    return {"$type": f"app.bsky.embed.{kind}", **fields}


def interactions(name):
    """Each reason for an event, with a record and what else its notification says."""
    subject = {"uri": f"at://{did_of(name)}/{POST}/own", "cid": cid_of("own")}
    about = {"reasonSubject": subject["uri"]}
    images = _embed("images", images=[{"alt": "A cup", "image": _BLOB}])
    quote = _embed("record", record=subject)
    yield "mention", mention(name, langs=["en"], tags=["tea"], embed=images), DECORATED
    yield "mention", mention(name, embed=_embed("external", external=_CARD)), {}
    yield "mention", mention(name, embed=_embed("video", video=_BLOB, alt="Pouring")), {}
    yield "mention", mention(name, embed={"$type": "test.web.poll"}), {}
    yield "reply", post("a reply", reply={"root": subject, "parent": subject}), about
    yield "quote", post("a quote", embed=quote), about
    yield "quote", post("both", embed=_embed("recordWithMedia", record=quote, media=images)), about
    for reason in ("like", "repost"):
        record = {"$type": f"app.bsky.feed.{reason}", "subject": subject, "createdAt": _TIME}
        yield reason, record, about
