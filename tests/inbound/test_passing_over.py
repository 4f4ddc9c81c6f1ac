"""Frames that concern no account are passed over undecoded. None that does ever is."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from at_mcp.inbound.frames import V1, decode, only_concerns_others
from support.jetstream import Entry

STRANGER = "did:plc:stranger"
_DIDS = st.from_regex(r"did:[a-z]{1,3}:[a-zA-Z0-9._:%-]{0,8}[a-z]", fullmatch=True)
_SPELLINGS = {
    "plain": lambda text: text,
    "escaped slashes": lambda text: text.replace("/", "\\/"),
    "escaped letters": lambda text: text.replace("did:", "d\\u0069d:"),
}


def frame(version, author, record):
    entry = Entry(1, 1, author, {"collection": "app.bsky.feed.post", "record": record})
    return json.dumps(getattr(entry, version)(), ensure_ascii=False, separators=(",", ":"))


@given(st.sampled_from(["v1", "v2"]), _DIDS, st.text(max_size=5), st.sampled_from(list(_SPELLINGS)))
def test_a_frame_that_names_an_account_is_never_passed_over(version, did, words, spelling):
    text = {"text": f"did:{words}"}
    for author, record in [
        (did, text),
        (STRANGER, text | {"facets": [{"features": [{"did": did}]}]}),
        (STRANGER, text | {"subject": {"uri": f"at://{did}/app.bsky.feed.post/1"}}),
        (STRANGER, text | {"subject": {"uri": f"at://{did}"}}),
    ]:
        data = _SPELLINGS[spelling](frame(version, author, record)).encode()
        assert not only_concerns_others(data, {did: None}.keys())


@pytest.mark.parametrize("version", ["v1", "v2"])
def test_only_a_record_is_passed_over(version):
    ours = {f"{STRANGER}2": None}.keys()
    notice = json.dumps({"$type": "error", "error": "ConsumerTooSlow", "message": STRANGER})

    assert only_concerns_others(frame(version, STRANGER, {"text": "café\n"}).encode(), ours)
    assert not only_concerns_others(frame(version, STRANGER, "no object").encode(), ours)
    assert not only_concerns_others(notice.encode(), ours)


def test_a_frame_from_past_the_calendar_s_end_is_malformed():
    def read(time_us):
        return decode(V1(), json.dumps({"time_us": time_us}).encode())

    assert read(1_800_000_000 * 10**6) and read(1_800_000_000 * 10**9) is None
