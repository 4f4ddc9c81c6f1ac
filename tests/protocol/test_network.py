"""The network as a value, and the files that describe one."""

import json
from importlib.resources import files
from pathlib import Path

import pytest

import at_mcp
from at_mcp.errors import SetupError
from at_mcp.protocol.network import load_network

PRIVATE = {
    "name": "private",
    "label": "Private",
    "namespace": "test.private",
    "pds": "http://localhost:2583",
    "plc": "http://localhost:2582",
    "web": "http://localhost:8100",
    "appview_did": "did:web:localhost",
    "appview_url": "http://localhost:2584",
    "labeler_did": "did:plc:labeler",
    "post_graphemes": 30,
    "post_bytes": 300,
}


@pytest.fixture
def load(tmp_path):
    def load(**changes):
        table = {key: value for key, value in (PRIVATE | changes).items() if value is not None}
        path = tmp_path / "network.toml"
        path.write_text("".join(f"{key} = {json.dumps(table[key])}\n" for key in table))
        return load_network(str(path))

    return load


def test_bluesky_has_the_limits_of_the_published_lexicon():
    lexicon = json.loads(files("lexrpc").joinpath("lexicons/app/bsky/feed/post.json").read_text())
    text = lexicon["defs"]["main"]["record"]["properties"]["text"]
    network = load_network(" Bluesky ")
    assert network.nsid("feed.post") == lexicon["id"]
    assert (network.post_graphemes, network.post_bytes) == (text["maxGraphemes"], text["maxLength"])


def test_no_module_names_a_namespace():
    modules = list(Path(at_mcp.__file__).parent.rglob("*.py"))
    assert len(modules) > 50
    assert not [
        module
        for module in modules
        for namespace in ("app.bsky", "town.delve")
        if namespace in module.read_text("utf-8")
    ]


def test_names_derive_from_the_namespace():
    delve = load_network("delve")
    assert delve.nsid("feed.post") == "town.delve.feed.post"
    assert delve.local("town.delve.feed.post") == "feed.post"
    assert delve.local("app.bsky.feed.post") == "app.bsky.feed.post"
    assert delve.graph_namespace == "app.bsky"


def test_each_network_serves_its_own_methods(load):
    names = ("feed.getTimeline", "unspecced.getTrends", "actor.link", "invitation.getCodes")
    assert list(map(load_network("bluesky").serves, names)) == [True, True, True, False]
    assert list(map(load_network("delve").serves, names)) == [True, False, False, True]
    for gap in ("unspecced.getTrends", "test.private.unspecced.getTrends"):
        assert list(map(load(not_served=[gap]).serves, names)) == [True, False, False, False]


def test_a_file_inherits_nothing(load):
    network = load(name="delve", namespace="town.delve")
    assert (network.jetstream, network.not_served) == (None, frozenset())
    for key in PRIVATE:
        with pytest.raises(SetupError, match=f"lacks {key}, and a network file inherits nothing"):
            load(**{"name": "bluesky", key: None})
    with pytest.raises(SetupError, match="lacks pds, plc,"):
        load(pds=None, plc=None)


def test_addresses_are_tidied(load):
    network = load(pds=" http://LOCALHOST:2583/ ", appview_url="http://localhost:2584/xrpc/")
    assert (network.pds, network.appview_url) == (PRIVATE["pds"], PRIVATE["appview_url"])


@pytest.mark.parametrize(
    ("key", "value", "problem"),
    [
        ("appview", "x", '"appview" is not one of the keys name, label,'),
        ("label", " ", "label must be a name"),
        ("namespace", "bsky", "namespace must be a reversed domain name"),
        ("pds", "http://pds.test", "pds must be a URL that starts with https://"),
        ("plc", "https://me:hunter2@plc.test", "plc must not hold a user name"),
        ("appview_did", "did:web:localhost#bsky_appview", "appview_did must be a DID"),
        ("jetstream", "http://localhost", "jetstream must be a URL that starts with wss://"),
        ("chat_did", "api.bsky.chat", "chat_did must be a DID"),
        ("video_service", "https://video.test", "video_service and video_did go together"),
        ("post_bytes", 0, "post_bytes"),
        ("post_graphemes", "300", "post_graphemes"),
        ("not_served", "feed.getFeed", "not_served"),
    ],
)
def test_a_bad_key_is_named(load, key, value, problem):
    with pytest.raises(SetupError, match=rf"network\.toml is not valid: .*{problem}") as raised:
        load(**{key: value})
    assert "hunter2" not in str(raised.value)


def test_an_unknown_name_never_falls_back_to_bluesky(tmp_path):
    for name in ("blusky", str(tmp_path)):
        with pytest.raises(SetupError, match="must be bluesky, delve or the path of a TOML file"):
            load_network(name)


@pytest.mark.parametrize("content", [b"name = ", b"\xff\xfe"])
def test_a_file_that_is_not_toml_is_named(tmp_path, content):
    (path := tmp_path / "network.toml").write_bytes(content)
    with pytest.raises(SetupError, match=r"network\.toml is not valid"):
        load_network(str(path))
