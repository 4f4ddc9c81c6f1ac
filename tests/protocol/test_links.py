"""Web links both ways, and the other forms in which people name an account or a record."""

import pytest
from attrs import evolve
from hypothesis import given
from hypothesis import strategies as st

from at_mcp.protocol.links import profile_link, read_link, record_link
from at_mcp.protocol.network import load_network
from at_mcp.protocol.syntax import AtUri, is_record_key
from at_mcp.toolkit.argument_types import ACCOUNT, ANY_RECORD
from at_mcp.toolkit.references import read_reference
from at_mcp.util.escaping import defuse

BLUESKY, DELVE = load_network("bluesky"), load_network("delve")
DID, KEY = "did:plc:abc234", "3kabcdefghij2"
POST = f"at://bob.test/app.bsky.feed.post/{KEY}"

networks = st.sampled_from(
    [BLUESKY, DELVE, evolve(BLUESKY, web="http://localhost:8100/Social")],
)
dids = st.sampled_from([DID, "did:web:bob.test", "did:web:localhost%3A8080", "did:example:A:b"])
handles = st.text("abc019", min_size=1, max_size=20).map("{}.test".format)
keys = st.text("abXY29._:~-", min_size=1).filter(is_record_key)
collections = st.sampled_from(["feed.post", "feed.generator", "graph.list", "graph.starterpack"])


def named(text, *kinds, network=BLUESKY):
    return str(read_reference(text, {"refers": kinds}, network).target)


@pytest.mark.parametrize(
    ("collection", "path"),
    [
        ("feed.post", f"/profile/bob.test/post/{KEY}"),
        ("graph.list", f"/profile/{DID}/lists/{KEY}"),
        ("feed.generator", f"/profile/{DID}/feed/{KEY}"),
        ("graph.starterpack", f"/start/{DID}/{KEY}"),
        ("labeler.service", "/profile/bob.test"),
    ],
)
def test_a_record_has_the_link_that_the_app_shares(collection, path):
    for network in (BLUESKY, DELVE):
        uri = f"at://{DID}/{network.namespace}.{collection}/{KEY}"
        assert record_link(network, uri, "bob.test") == network.web + path


def test_a_record_with_no_page_on_this_network_has_no_link():
    for uri in (f"at://{DID}/app.bsky.feed.like/{KEY}", f"at://{DID}", ""):
        assert record_link(BLUESKY, uri) is None
    assert record_link(DELVE, POST) is None


@pytest.mark.parametrize("handle", [None, "handle.invalid", "bob.test/post/x"])
def test_a_link_falls_back_to_the_did(handle):
    assert profile_link(BLUESKY, DID, handle) == f"https://bsky.app/profile/{DID}"


@given(networks, dids, collections, keys)
def test_every_link_that_we_build_reads_back(network, did, collection, key):
    uri = AtUri(did, network.nsid(collection), key)
    assert read_link(network, record_link(network, str(uri))) == uri
    assert read_link(network, profile_link(network, did)) == AtUri(did)


@given(
    handles,
    st.sampled_from(["", "http://", "https://", "HTTPS://", "https://www.", "www."]),
    st.sampled_from([str, str.upper, str.title]),
    st.sampled_from(["", "/", "/liked-by", "/quotes/"]),
    st.sampled_from(["", "?ref=https://example.com/a", "#top", "?a=1#b/c"]),
    st.sampled_from(["{}", " {}\n", "<{}>", "\u202a{}\u202c"]),
)
def test_a_link_is_read_however_it_was_pasted(handle, scheme, case, page, query, around):
    profile = scheme + case(f"bsky.app/profile/{handle}")
    assert named(around.format(profile + page + query), ACCOUNT) == f"at://{handle}"
    post = around.format(f"{profile}{case('/post/')}{KEY}{page}{query}")
    assert named(post, "feed.post") == f"at://{handle}/app.bsky.feed.post/{KEY}"


@given(
    networks,
    handles | dids | st.just("bsky.app"),
    st.sampled_from(["{}/{}", "@{}/{}", "at://{}/{}", "{}/post/{}", "{}/{}/", "{}/{}."]),
    st.sampled_from([KEY, KEY.upper()]),
    st.sampled_from(["{}", " {}\n", "<{}>", "`{}`", "[{}]", '"{}",', "\u202a{}\u202c"]),
)
def test_a_short_reference_is_read_however_it_was_copied(network, actor, form, key, around):
    text = around.format(form.format(actor if ":" in actor else actor.title(), key))
    post = f"at://{actor}/{network.namespace}.feed.post/{KEY}"
    assert named(text, "feed.post", network=network) == post
    assert named(text, ACCOUNT, ANY_RECORD, network=network) == post


@pytest.mark.parametrize(
    ("text", "kind", "meaning"),
    [
        (" @Bob.Test ", ACCOUNT, "at://bob.test"),
        ("\u202a@bob.test\u202c", ACCOUNT, "at://bob.test"),
        ("bob.test/", ACCOUNT, "at://bob.test"),
        (f"@{DID}", ACCOUNT, f"at://{DID}"),
        (f"at://{DID}/", ACCOUNT, f"at://{DID}"),
        ("bsky.app/profile/@bob.test/followers", ACCOUNT, "at://bob.test"),
        ("bsky.app/profile/did%3Aplc%3Aabc234", ACCOUNT, f"at://{DID}"),
        (f"AT://@Bob.test/app.bsky.feed.post/{KEY}/?x=1", "feed.post", POST),
        (f"bsky.app/profile/bob.test/post/{KEY}", ANY_RECORD, POST),
        (
            "bsky.app/starter-pack/bob.test/Key",
            "graph.starterpack",
            "at://bob.test/app.bsky.graph.starterpack/Key",
        ),
        (
            "bsky.app/profile/bob.test",
            "labeler.service",
            "at://bob.test/app.bsky.labeler.service/self",
        ),
    ],
)
def test_other_ways_to_name_a_thing(text, kind, meaning):
    assert named(text, kind) == meaning


@pytest.mark.parametrize(
    ("text", "kind", "problem"),
    [
        (f"https://delve.town/profile/bob.test/post/{KEY}", "feed.post", "not a link to https://b"),
        ("https://bsky.app.example.com/profile/bob.test", ACCOUNT, "not a link to https://b"),
        ("https://bsky.app@example.com/profile/bob.test", ACCOUNT, "not a link to https://b"),
        ("ftp://bsky.app/profile/bob.test", ACCOUNT, "not a link to https://b"),
        ("https://[bsky.app/profile/bob.test", ACCOUNT, "not a link to https://b"),
        ("https://go.bsky.app/AbCdEf", "graph.starterpack", "open a short link"),
        ("https://bsky.app/", ACCOUNT, "not a link to a profile"),
        ("https://bsky.app/search?q=tea", "feed.post", "not a link to a profile"),
        ("https://bsky.app/profile/bob.test/post", ACCOUNT, "not a link to a profile"),
        ("https://bsky.app/profile/bob", ACCOUNT, "malformed handle or key"),
        ("https://bsky.app/profile/bob.test/feed/a%2Fb", "feed.generator", "malformed handle"),
        ("https://bsky.app/profile/bob.test", "feed.post", "must name a post, not an account"),
        (f"bsky.app/profile/bob.test/post/{KEY}", ACCOUNT, "must name an account, not a post"),
        (f"bsky.app/profile/bob.test/lists/{KEY}", "feed.generator", "a feed, not a list"),
        (POST.replace("app.bsky", "town.delve"), "feed.post", "not a record of town.delve.feed"),
        ("bsky.app/profile/bob.test/post/1", "feed.post", "not a post's key"),
        ("at://bob.test/app.bsky.feed.post", "feed.post", "without a record key"),
        (f"bob.test/{KEY[:-1]}", "feed.post", "not a post's key"),
        (f"bob.test/{KEY}", "graph.list", "must name a list, not a post"),
        (f"bob.test/{KEY}", ACCOUNT, "must name an account, not a post"),
        ("go.bsky.app/AbCdEf", "feed.post", "open a short link"),
        ("example.com/bob", ACCOUNT, "not a link to https://b"),
        (DID, ANY_RECORD, "must name a record, not an account"),
    ],
)
def test_the_wrong_thing_is_refused_with_the_reason(text, kind, problem):
    with pytest.raises(ValueError, match=problem):
        named(text, kind)


@given(
    st.sampled_from(["", "at://", "https://", "bsky.app/profile/", "bsky.app/start/bob.test/"]),
    st.text(st.sampled_from('a./:%[@?#\n"\u202e\u2100')) | st.text(),
    st.sampled_from([ACCOUNT, ANY_RECORD, "feed.post"]),
)
def test_any_text_names_something_well_formed_or_is_refused_in_one_safe_line(start, rest, kind):
    try:
        target = named(start + rest, kind)
    except ValueError as problem:
        assert str(problem).startswith(("is ", "must ", "names "))
        assert "\n" not in str(problem) and defuse(str(problem)) == str(problem)
    else:
        assert str(AtUri.parse(target)) == target
