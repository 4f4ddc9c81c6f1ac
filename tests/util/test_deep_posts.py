"""Anyone can nest a record deeper than Python parses. That costs no one else anything."""

import json

from hypothesis import given
from hypothesis import strategies as st

from at_mcp.util import codec
from support.proxy import answer

_JSON = st.recursive(
    st.none() | st.text('[]{}"\\a', max_size=4),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.text('[}"\\'), inner, max_size=3)
    ),
    max_leaves=8,
)


@given(_JSON, _JSON)
def test_only_what_is_too_deep_is_lost(beside, within):
    deep = '[{"a":' * 10_000 + json.dumps(within) + "}]" * 10_000
    data = f"[{json.dumps(beside)},{deep},{json.dumps(beside)},{deep}]".encode()

    before, first, after, second = codec.decode(data)

    assert before == after == beside
    assert first[0].keys() == second[0].keys() == {"a"}


def test_a_deep_record_beside_a_million_objects_does_not_sink_the_page():
    data = b"[%b,[%b0]]" % (b"[" * 2000 + b"]" * 2000, b"{}," * 1_100_000)

    assert len(codec.decode(data)[1]) == 1_100_001


async def test_a_deep_mention_arrives_with_the_others(agent, bob, carol, network):
    plain = carol.mention(agent.person)
    record = bob.query("com.atproto.repo.getRecord", **_address(plain))["value"]
    body = {"repo": bob.did, "collection": "app.bsky.feed.post", "record": record | {"extra": 0}}
    content = json.dumps(body).replace('"extra": 0', '"extra":' + "[" * 1100 + "]" * 1100)
    headers = {"content-type": "application/json"}
    deep = bob.request("POST", "com.atproto.repo.createRecord", headers, content=content)
    network.settle()

    inbox = await agent.call("get_inbox")

    assert {each["uri"] for each in inbox["items"]} == {plain["uri"], deep["uri"]}
    assert (await agent.call("get_author_feed", actor=bob.did))["items"][0]["uri"] == deep["uri"]
    stored = await agent.call("get_record", uri=deep["uri"])
    assert stored["value"]["text"] == record["text"] and "too deep" in str(stored["value"]["extra"])


async def test_no_depth_near_the_parser_s_limit_fails_a_read(rig, agent, bob):
    for depth in range(850, 1000, 3):
        extra = "[" * depth + "]" * depth
        body = f'{{"did": "{bob.did}", "handle": "{bob.handle}", "extra": {extra}}}'
        rig.proxy.on("getProfile", answer(200, body.encode()))
        assert (await agent.call("get_profile", actor=bob.did))["handle"] == bob.handle


def _address(post):
    return dict(zip(("repo", "collection", "rkey"), post["uri"].split("/")[2:], strict=True))
