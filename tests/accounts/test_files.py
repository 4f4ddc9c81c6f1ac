"""The accounts and grants files, as the Elixir at_mcp and people's editors leave them."""

import json
import os

import pytest

from at_mcp.accounts.config import AccountQuota, Receiver, editing_accounts, load_accounts
from at_mcp.accounts.grants import GrantFile, digest_of
from at_mcp.errors import SetupError
from at_mcp.service import CATALOGUE
from at_mcp.util.files import private_directory

ENTRY = {
    "id": "agent",
    "handle": "agent.example.com",
    "did": "did:plc:abc",
    "password": "hunter2",
    "service": "https://pds.example.com",
}


def private(path, text):
    path.write_bytes(text.encode())
    path.chmod(0o600)
    return path


def accounts(*entries):
    return json.dumps({"version": 1, "accounts": entries}, indent=1)


def test_a_file_edited_by_hand_reads_as_a_clean_one(tmp_path):
    untidy = ENTRY | {"handle": "@Agent.Example.com ", "service": "https://PDS.example.com/xrpc/"}
    text = "\ufeff" + accounts(untidy | {"mcp_port": 4401}).replace("\n", "\r\n")

    loaded = load_accounts(private(tmp_path / "edited.json", text))

    assert loaded == load_accounts(private(tmp_path / "clean.json", accounts(ENTRY)))
    assert "hunter2" not in repr(loaded)


def test_an_edit_keeps_every_optional_key_and_the_files_privacy(tmp_path):
    receiver = {"url": "http://127.0.0.1:9/in", "token_file": "/run/token"}
    entries = [
        ENTRY | {"delivery": receiver, "write_quota": {"limit": 3}},
        ENTRY | {"id": "held", "did": "did:plc:def", "delivery": None},
        ENTRY | {"id": "plain", "did": "did:plc:ghi"},
    ]
    path = private(tmp_path / "accounts.json", accounts(*entries))

    with editing_accounts(path) as loaded:
        assert loaded["agent"].delivery == Receiver(**receiver)
        assert loaded["agent"].write_quota == AccountQuota(limit=3)

    assert json.loads(path.read_text())["accounts"] == entries
    assert path.stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "Expecting value"),
        (accounts(ENTRY)[:-9], "line"),
        (accounts(ENTRY).replace('"version": 1', '"version": 2'), "version is 2"),
        (accounts(ENTRY).replace('"id"', '"password": "x", "id"'), '"password" appears twice'),
        (accounts(ENTRY | {"pasword": "hunter2"}), '"pasword" is not a known key'),
        (accounts(ENTRY | {"password": " "}), "password must be"),
        (accounts(ENTRY | {"service": "http://pds.example.com"}), "service: must be"),
        (accounts(ENTRY | {"write_quota": {"limit": 0}}), "write_quota"),
        (accounts(ENTRY | {"write_quota": {"limt": 1}}), '"limt" is not a known key'),
        (accounts(ENTRY, ENTRY | {"id": "alias"}), "agent and alias are both did:plc:abc"),
    ],
)
def test_a_damaged_file_is_explained_and_left_alone(tmp_path, text, words):
    path = private(tmp_path / "accounts.json", text)

    with pytest.raises(SetupError, match=words) as refusal, editing_accounts(path):
        pass

    assert "hunter2" not in str(refusal.value)
    assert path.read_text() == text


def test_a_file_that_others_can_read_or_a_link_is_refused(tmp_path):
    path = private(tmp_path / "accounts.json", accounts(ENTRY))
    (link := tmp_path / "link.json").symlink_to(path)
    with pytest.raises(SetupError, match="symbolic link"):
        load_accounts(link)

    path.chmod(0o644)
    with pytest.raises(SetupError, match="chmod 600"):
        load_accounts(path)


def test_another_users_files_are_not_taken_over_as_under_sudo(tmp_path, monkeypatch):
    path = private(tmp_path / "accounts.json", accounts(ENTRY))
    tmp_path.chmod(0o700)
    monkeypatch.setattr(os, "geteuid", lambda: path.stat().st_uid + 1)

    for each in (path, tmp_path / "absent.json"):
        with pytest.raises(SetupError, match="as that user"), editing_accounts(each):
            pass
    with pytest.raises(SetupError, match="as that user"):
        private_directory(tmp_path / "state")

    assert list(tmp_path.iterdir()) == [path]


def test_a_grant_is_found_whatever_its_tokens_prefix_and_a_misspelt_key_is_damage(tmp_path):
    grant = {
        "id": "AAAAAAAAAAA",
        "account": "agent",
        "scope": "write",
        "digest": digest_of("at_mcp-token"),
        "issued_at": "2026-10-01T10:00:00.123456Z",
        "tools": "default",
    }
    path = private(tmp_path / "grants.json", json.dumps({"version": 1, "grants": [grant]}))
    grants = GrantFile(path, CATALOGUE.tool_set)
    assert grants.find("at_mcp-token").scope == "write"
    assert grants.find("kite-token") is None

    private(path, json.dumps({"version": 1, "grants": [grant | {"expires": "2020-01-01"}]}))
    with pytest.raises(SetupError, match='"expires" is not a known key'):
        grants.find("at_mcp-token")
