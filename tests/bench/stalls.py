"""How long a heavy call keeps everyone else waiting."""

import json
from itertools import count
from multiprocessing import get_context
from pathlib import Path
from statistics import median
from time import perf_counter

from attrs import evolve

from bench.clients import JsonClient
from bench.measuring import Figure
from bench.stage import Replay
from bench.traffic import POSTS
from support.outsized import LINK, facet
from support.pictures import as_data, encoded, noise
from support.posts import ANY_CID, post_view

_ROUNDS = 3
_TOP = post_view("3kaaaaaaaaaa2")
_WORDS = [{"value": f"muted{n}", "targets": ["content", "tag"]} for n in range(100)]
_BLOB = {"$type": "blob", "ref": {"$link": ANY_CID}, "mimeType": "image/jpeg", "size": 1}
_STANDING = {
    "getPreferences": {
        "preferences": [{"$type": "app.bsky.actor.defs#mutedWordsPref", "items": _WORDS}]
    },
    "uploadBlob": {"blob": _BLOB},
    "createRecord": {"uri": _TOP["uri"], "cid": ANY_CID},
}
_numbers = count()


def _thread(tool):
    """1,000 replies."""

    def case(times):
        posts = [POSTS[n % 50] | {"uri": f"{_TOP['uri']}{n}"} for n in range(1000 * times)]
        replies = [{"post": post} for post in posts]
        answer = {"thread": {"post": _TOP, "replies": replies}}
        return tool, {"uri": _TOP["uri"]}, {"getPostThread": answer}

    return case


def _outsized(times):
    """20 records of about 100 KB, each costly in its own way."""
    size = 100_000 * times
    records = [
        {"text": "a" * 3000, "facets": [facet(3000, [LINK])] * (size // 125)},
        {"text": "a", "tags": [""] * (size // 3)},
        {"text": "a\x7f" * (size // 2)},
        {"text": "a" * (size // 2), "facets": [facet(size // 2, [{}] * (size // 6))]},
        {"text": " ".join(f"w-{n:05}" for n in range(size // 8))},
    ]
    return [post_view(n, record=records[n % len(records)]) for n in range(20)]


def _timeline(times):
    feed = [{"post": view} for view in _outsized(times)]
    # When brief, all of them fit on the page.
    return "get_timeline", {"detail": "brief"}, {"getTimeline": {"feed": feed}}


def _notifications(times):
    views = [view | {"reason": "mention"} for view in _outsized(times)]
    return "get_notifications", {}, {"listNotifications": {"notifications": views}}


def _deep(times):
    """The same page, with one record nested too deep to parse."""
    feed = _timeline(times)[2]["getTimeline"]["feed"]
    page = _json({"feed": [{"post": post_view("deep", record={"extra": "DEEP"})}, *feed]})
    return "get_timeline", {}, {"getTimeline": page.replace(b'"DEEP"', b"[" * 2000 + b"]" * 2000)}


def _no_picture(times):
    """3 MB of percent escapes."""
    return "post", {"images": [{"alt": "", "data": "data:," + "%41" * 1_000_000 * times}]}, {}


def _picture(times):
    """A photograph of 2 MB."""
    photograph = encoded(noise("RGB", (2000, 1500 * times)), "JPEG", quality=75)
    return "post", {"images": [{"alt": "", **as_data(photograph)}]}, {}


def _long_text(times):
    """100,000 characters, with hashtags."""
    return "post", {"text": "Thé à #cinq heures. " * 5000 * times}, {}


# Each with the code with which its call is refused, if it is.
_CASES = {
    "get_thread_chain": (_thread("get_thread_chain"), ()),
    "get_thread": (_thread("get_thread"), ()),
    "outsized timeline": (_timeline, ()),
    "outsized notifications": (_notifications, ()),
    "deep timeline": (_deep, ()),
    "huge picture argument": (_no_picture, ("invalid_image", "media_too_large")),
    "picture post": (_picture, ()),
    "overlong text": (_long_text, ("post_text_too_long",)),
}


def stalls(stage):
    replay = Replay(stage)
    _answer(replay, _STANDING)
    accounts = [evolve(account, delivery=None) for account in replay.accounts(1)]
    daemon = replay.daemon(accounts, notifications=0, write_limit=1000)
    figures = []
    for name, (case, refusals) in _CASES.items():
        (wall, cpu), (tenfold, tenfold_cpu) = (
            _stall(replay, daemon, refusals, *case(times)) for times in (1, 10)
        )
        beside = f"{tenfold:.3f} s; {tenfold_cpu:.3f} s of the reactor's CPU"
        figures += [
            Figure(f"{name}: s", wall, f"{cpu:.3f} s of the reactor's CPU", at_most=0.1),
            Figure("  ten times the size, over that", tenfold / wall, beside, at_most=10),
        ]
    return figures


def _stall(replay, daemon, refusals, tool, arguments, answers):
    """The median, over some rounds, of the longest wait; by the clock and by the reactor's CPU."""
    _answer(replay, answers)
    neighbour, rounds = daemon.client(), []
    neighbour.call("identity_status")
    for _ in range(1 + _ROUNDS):
        text = {"text": str(next(_numbers))} if tool == "post" else {}
        # In a process of its own, so that its work does not delay the neighbour's client.
        heavy = get_context("fork").Process(
            target=_call, args=(daemon, refusals, tool, text | arguments)
        )
        heavy.start()
        waits = []
        while heavy.is_alive():
            began, used = perf_counter(), _reactor_cpu(daemon)
            neighbour.call("identity_status")
            waits.append((perf_counter() - began, _reactor_cpu(daemon) - used))
        assert heavy.exitcode == 0
        rounds.append(list(map(max, zip(*waits, strict=True))))
    return list(map(median, zip(*rounds[1:], strict=True)))


def _call(daemon, refusals, tool, arguments):
    try:
        daemon.client().call(tool, **arguments)
    except AssertionError as refusal:
        assert any(f"'code': '{code}'" in str(refusal) for code in refusals), str(refusal)[:500]
    else:
        assert not refusals


def _reactor_cpu(daemon):
    """Seconds used by its first thread."""
    return int(Path(f"/proc/{daemon.process.pid}/schedstat").read_text().split()[0]) / 1e9


def _answer(replay, answers):
    for method, answer in answers.items():
        body = answer if isinstance(answer, bytes) else _json(answer)
        JsonClient(replay.url).ask(f"/answer/{method}", body)


def _json(value):
    return json.dumps(value, ensure_ascii=False, separators=(",", ":")).encode()
