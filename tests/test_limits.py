"""The limits as a value: as people type it, and as the accounts file keeps it."""

import json

import pytest

from at_mcp.accounts.config import AccountConfig, Credentials, editing_accounts, load_accounts
from at_mcp.errors import SetupError
from at_mcp.limits import KEYS, MESSAGE_KEYS, PRESETS, Budget, Limits, parse_limits
from at_mcp.settings import read_settings


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (" Likes = 10 / Hour ,", Limits(likes=Budget(10, "hour"))),
        ("list-additions=0 per day", Limits(list_additions=Budget(0, "day"))),
        ("require_alt=ON\r\nreplies_per_thread=0", Limits(require_alt=True, replies_per_thread=0)),
        ("none, addressed_only=0, likes=1/d, likes=off", Limits()),
        (" CAREFUL ", PRESETS["careful"]),
        *((str(each), each) for each in PRESETS.values()),
    ],
)
def test_limits_are_read_as_people_write_them(text, expected):
    assert parse_limits(text) == expected


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("like=1/day", "Did you mean likes"),
        ("likes=10", "likes must be N/hour, N/day or off"),
        ("likes=-1/day", "likes must be"),
        ("likes=", "likes must be"),
        ("likes=1/week", "likes must be"),
        ("require_alt=maybe", "must be true or false"),
        ("replies_per_thread=3/hour", "for a day"),
        ("messages=on", "must be off, reply or start"),
        ("cautious", "not a preset"),
        ("careful,likes", "not KEY=VALUE"),
    ],
)
def test_a_bad_limit_stops_the_start_and_is_named(text, cause):
    with pytest.raises(SetupError, match=f"AT_MCP_LIMITS: .*{cause}"):
        read_settings({"AT_MCP_LIMITS": text})


def test_careful_sets_every_key_and_leaves_messages_off():
    assert PRESETS["careful"].given().keys() == KEYS.keys() - MESSAGE_KEYS


def test_messages_come_with_budgets_unless_those_are_lifted():
    assert Limits().budgets == {}
    assert parse_limits("Messages = Reply").budgets == {
        "messages_sent": Budget(30, "hour"),
        "conversations_started": Budget(5, "day"),
    }
    lifted = parse_limits("messages=start,messages_sent=off,conversations_started=1/day")
    assert lifted.budgets == {"conversations_started": Budget(1, "day")}
    assert Limits().changed(lifted.given()) == parse_limits(str(lifted)) == lifted


def test_the_file_tells_no_limits_from_those_of_the_settings(tmp_path):
    path, settings = tmp_path / "accounts.json", read_settings({"AT_MCP_LIMITS": "likes=1/day"})
    credentials = Credentials("a.test", "password", "https://pds.test")
    with editing_accounts(path) as accounts:
        for name, limits in [*PRESETS.items(), ("unset", None)]:
            accounts[name] = AccountConfig(name, f"did:plc:{name}", credentials, limits=limits)

    found = [account.limits_under(settings) for account in load_accounts(path)]
    assert found == [*PRESETS.values(), settings.limits]

    edited = json.loads(path.read_text())
    edited["accounts"][0]["limits"]["folows"] = "1/day"
    path.write_text(json.dumps(edited))
    with pytest.raises(SetupError, match="Did you mean follows"):
        load_accounts(path)
