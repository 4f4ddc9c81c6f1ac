"""Identifiers, against Bluesky's interop files where those are beside the checkout."""

from pathlib import Path
from random import Random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from at_mcp.connect import is_exposed, parse_url
from at_mcp.protocol import syntax

INTEROP = next(Path(__file__).parents[3].glob("*/interop/did_syntax_valid.txt"), None)


def is_at_uri(text):
    try:
        return str(syntax.AtUri.parse(text)) == text
    except ValueError:
        return False


CHECKS = {
    "atidentifier": syntax.is_actor,
    "aturi": is_at_uri,
    "did": syntax.is_did,
    "handle": syntax.is_handle,
    "language": syntax.is_language,
    "nsid": syntax.is_nsid,
    "recordkey": syntax.is_record_key,
    "tid": syntax.is_tid,
}

if INTEROP is not None:

    @pytest.mark.parametrize("kind", CHECKS)
    @pytest.mark.parametrize("verdict", ["valid", "invalid"])
    def test_the_interop_cases(kind, verdict):
        lines = INTEROP.with_name(f"{kind}_syntax_{verdict}.txt").read_text("utf-8").split("\n")
        cases = [line for line in lines if line and not line.startswith("#")]

        assert cases
        assert [case for case in cases if CHECKS[kind](case) != (verdict == "valid")] == []


@pytest.mark.parametrize(
    ("kind", "text"),
    [
        ("handle", "agent.example.com"),
        ("did", "did:web:example.com"),
        ("aturi", "at://did:plc:abc/com.example.note/one"),
        ("nsid", "com.example.note"),
        ("language", "pt-BR"),
        ("tid", "3jzfcijpj2z2a"),
    ],
)
def test_an_identifier_ends_where_its_text_does(kind, text):
    assert CHECKS[kind](text)
    assert not any(CHECKS[kind](spoilt) for spoilt in (f"{text}\n", f" {text}", f"{text}é"))


@given(st.text("abc.:/-@1 \n", max_size=30), st.sampled_from(["", "at://", "at://did:plc:a/"]))
def test_a_parsed_uri_is_written_as_it_was_read(text, prefix):
    try:
        uri = syntax.AtUri.parse(prefix + text)
    except ValueError:
        return
    assert str(uri) == prefix + text
    assert syntax.is_actor(uri.authority)


@given(st.lists(st.floats(1e9, 4e9), min_size=2, max_size=10))
def test_keys_are_tids_that_rise_whatever_the_clock_does(times):
    maker = syntax.KeyMaker(Random(0))
    keys = [maker.next(now) for now in times]

    assert all(map(syntax.is_tid, keys))
    assert keys == sorted(set(keys))


@pytest.mark.parametrize(
    "url",
    [
        "http://pds.example.com",
        "http://localhost.example.com",
        "https://user:secret@pds.example.com",
        "https://pds.example.com?x=secret",
        "https://pds.example.com:99999",
        "https://pds.example.com/a b",
        "pds.example.com",
    ],
)
def test_a_service_that_should_not_get_a_password_is_refused_without_echo(url):
    with pytest.raises(ValueError, match="must") as refusal:
        syntax.service_url(url)
    assert "secret" not in str(refusal.value)


def test_a_service_is_the_same_however_it_is_typed():
    assert syntax.service_url(" HTTPS://PDS.Example.com/ \r\n") == "https://pds.example.com"


@pytest.mark.parametrize(
    ("typed", "handle"),
    [
        ("\u202a@Bob.test\u202c ", "bob.test"),
        ("Bücher.test", "xn--bcher-kva.test"),
        ("bu\u0308cher.test", "xn--bcher-kva.test"),
        ("faß.test", "xn--fa-hia.test"),
        ("bob.test。", "bob.test。"),
        ("zoë@mail.test", "zoë@mail.test"),
    ],
)
def test_a_handle_is_read_as_it_is_copied(typed, handle):
    assert syntax.tidy_actor(typed) == handle


@pytest.mark.parametrize(
    "host, loopback",
    [
        *((host, True) for host in ("LocalHost", "127.0.0.2", "[::1]", "[::ffff:127.0.0.1]")),
        *((host, False) for host in ("localhost.test", "0.0.0.0", "[::]", "[::ffff:192.0.2.1]")),
    ],
)
def test_the_relay_and_the_daemon_agree_on_what_is_loopback(host, loopback):
    url = f"http://{host}:4400"
    assert (syntax.is_loopback(url), is_exposed(parse_url(url))) == (loopback, not loopback)
