"""
Reading a service's JSON, much of which strangers wrote.

A value of the wrong type reads as absent, so a summary always matches its schema.
"""

from at_mcp.codec import SURROGATE
from at_mcp.errors import Unreadable
from at_mcp.network import Network
from at_mcp.syntax import Json


def string(source: Json, key: str) -> str | None:
    value = source.get(key)
    if type(value) is not str:
        return None
    return value if value.isascii() or value.isprintable() else SURROGATE.sub("\ufffd", value)


def required(source: Json, key: str) -> str:
    """A string without which the item means nothing."""
    if not (value := string(source, key)):
        raise Unreadable
    return value


def number(source: Json, key: str) -> int | None:
    value = source.get(key)
    return value if type(value) is int else None


def flag(source: Json, key: str) -> bool | None:
    value = source.get(key)
    return value if type(value) is bool else None


def child(source: Json, key: str) -> Json:
    """The object under `key`, or an empty one."""
    value = source.get(key)
    return value if type(value) is dict else {}


def children(source: Json, key: str) -> list[Json]:
    values = source.get(key)
    return (
        [each for each in values if type(each) is dict] if values and type(values) is list else []
    )


def strings(source: Json, key: str) -> list[str]:
    values = source.get(key)
    if type(values) is not list:
        return []
    return [SURROGATE.sub("\ufffd", each) for each in values if type(each) is str]


def kind_of(network: Network, source: Json) -> str:
    """An object's `$type` without the network's namespace, as in `embed.images#view`."""
    return network.local(string(source, "$type") or "").removesuffix("#main")
