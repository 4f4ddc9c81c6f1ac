"""Reading the profiles of any number of accounts."""

from collections.abc import Iterable, Iterator

from at_mcp.accounts.call import Call
from at_mcp.protocol.methods import Method
from at_mcp.protocol.syntax import Json
from at_mcp.social.fields import children
from at_mcp.social.messages import by_did

_GET_PROFILES = Method.appview("actor.getProfiles")
_AT_ONCE = 25


def batches(names: Iterable[str | None]) -> Iterator[list[str]]:
    """Each name once, in lists as long as an AppView takes."""
    distinct = list(dict.fromkeys(filter(None, names)))
    return (distinct[start : start + _AT_ONCE] for start in range(0, len(distinct), _AT_ONCE))


async def read_profiles(call: Call, batch: list[str]) -> dict[str, Json]:
    """By DID. An account that the AppView does not show is left out."""
    return by_did(children(await call.query(_GET_PROFILES, actors=batch), "profiles"))
