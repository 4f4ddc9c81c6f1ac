"""An installation as text that can be reviewed, and back again."""

import hashlib
import json
import re
import sqlite3
from base64 import urlsafe_b64decode
from contextlib import closing
from pathlib import Path

from released.installation import Installation

DIRECTORY = Path(__file__).with_name("installations")
_FILES = ("accounts.json", "accounts.grants.json")
_STATE = "state/state.sqlite3"
_HOME, _ADDRESS = "/installation", "127.0.0.1:2583"


def save(day, directory):
    """`day` is a `FirstDay` whose daemon has stopped."""
    home, remote = day.installation.directory, day.remote
    texts = {name: (home / name).read_text("utf-8") for name in _FILES}
    with closing(sqlite3.connect(home / _STATE)) as sql:
        [version] = sql.execute("PRAGMA user_version").fetchone()
        dump = "\n".join([*sql.iterdump(), f"PRAGMA user_version = {version};\n"])
    texts["state.sql"] = re.sub("X'([0-9A-F]+)'", _legible, dump)
    listed = {did: each.rows[::-1] for did, each in remote.notifications.items()}
    network = {"records": remote.records, "timeline": remote.timeline, "notifications": listed}
    texts["remote.json"] = _by_line({"stopped_at": remote.seconds(), **network})
    texts["known.json"] = _by_line(day.known)
    directory.mkdir(parents=True)
    for name, text in _moved(texts, (str(home), remote.address), (_HOME, _ADDRESS)).items():
        (directory / name).write_text(text, "utf-8")


def restore(directory, home):
    """The installation, a minute after it stopped, and what its users knew."""
    texts = {path.name: path.read_text("utf-8") for path in directory.iterdir()}
    network = json.loads(texts["remote.json"])
    installation = Installation(home, at=network.pop("stopped_at") + 60)
    remote = installation.remote
    remote.records, remote.timeline = network["records"], network["timeline"]
    for did, rows in network["notifications"].items():
        remote.notifications[did].rows = rows[::-1]
    # The fake of 1.0.0 announced the stranger's posts without keeping them, as if deleted.
    for event in json.loads(texts["known.json"])["inbox"]:
        remote.keep(event["uri"], {"text": event["raw_text"]})
    for token in re.finditer(r"e30\.([\w-]+)\.made-up0", texts["state.sql"]):
        claims = json.loads(urlsafe_b64decode(token[1] + "=="))
        remote.honour(token[0], claims["sub"], remote.url, claims["scope"])
    texts = _moved(texts, (_HOME, _ADDRESS), (str(home), installation.remote.address))
    for name in _FILES:
        installation.write(name, texts[name])
    (home / _STATE).parent.mkdir(0o700)
    with closing(sqlite3.connect(installation.write(_STATE, ""))) as sql:
        sql.executescript(f"{texts['state.sql']} PRAGMA journal_mode = WAL;")
    return installation, json.loads(texts["known.json"])


def _moved(texts, old, new):
    """To another directory and port. A session's key is a digest that takes in the port."""
    changes = dict(zip(old, new, strict=True))
    for account in json.loads(texts["accounts.json"])["accounts"]:
        login = "{handle}\n{password}\n{service}".format(**account)
        changes[_digest(login)] = _digest(login.replace(old[1], new[1]))
    pattern = re.compile("|".join(map(re.escape, changes)))
    return {name: pattern.sub(lambda old: changes[old[0]], text) for name, text in texts.items()}


def _digest(text):
    return hashlib.sha256(text.encode()).hexdigest()


def _legible(blob):
    text = bytes.fromhex(blob[1]).decode().replace("'", "''")
    return f"CAST('{text}' AS BLOB)"


def _by_line(value, depth=0):
    """JSON with a line for each record, event or call."""
    if not (value and isinstance(value, dict | list)) or (depth > 1 and isinstance(value, dict)):
        return json.dumps(value, ensure_ascii=False)
    if isinstance(value, list):
        ends, items = "[]", [_by_line(each, depth + 1) for each in value]
    else:
        ends = "{}"
        items = [f"{json.dumps(key)}: {_by_line(each, depth + 1)}" for key, each in value.items()]
    body = ",\n".join(" " * (depth + 1) + item for item in items)
    return f"{ends[0]}\n{body}\n{' ' * depth}{ends[1]}" + "\n" * (depth == 0)
