"""Lists and starter packs: from arguments to records, and back for undoing."""

from at_mcp.errors import invalid
from at_mcp.network import Network
from at_mcp.records.profiles import entries, picture_cid
from at_mcp.records.text import check_length
from at_mcp.records.writes import revised
from at_mcp.syntax import Json

LIST_NAME_BYTES = 64
PURPOSES = {"curate": "curatelist", "moderation": "modlist", "reference": "referencelist"}


def purpose_token(network: Network, purpose: str) -> str:
    return network.nsid(f"graph.defs#{PURPOSES[purpose]}")


def has_purpose(network: Network, record: Json, purpose: str) -> bool:
    return record.get("purpose") == purpose_token(network, purpose)


def check_texts(name: str | None, description: str | None, of_pack: bool = False) -> None:
    if name is not None:
        if not name.strip():
            raise invalid("name", "must not be blank")
        check_length("name", name.strip(), *((50, 500) if of_pack else (None, LIST_NAME_BYTES)))
    check_length("description", description and description.strip(), 300, 3000)


def as_list_name(pack_name: str) -> str:
    """A pack's name may be longer than that of its list, which no one sees."""
    return pack_name.encode()[:LIST_NAME_BYTES].decode(errors="ignore")


def described(
    record: Json, name: str | None, description: str | None, facets: list[Json] | None
) -> Json:
    """Facets are byte ranges in one description, so they come and go with it."""
    record = revised(record, name=name and name.strip())
    if description is None or description == record.get("description"):
        return record
    return revised(record, description=description, descriptionFacets=facets or [])


def with_feeds(pack: Json, feeds: list[str] | None) -> Json:
    """The app stores more than a feed's URI, and a feed that stays keeps that."""
    if feeds is None:
        return pack
    stored = {each["uri"]: each for each in entries(pack, "feeds", "uri")}
    return revised(pack, feeds=[stored.get(uri, {"uri": uri}) for uri in dict.fromkeys(feeds)])


def list_arguments(record: Json) -> Json:
    """Of a list or a starter pack."""
    return {
        "name": record.get("name"),
        "description": record.get("description") or "",
        "avatar_cid": picture_cid(record, "avatar"),
        "feeds": [each["uri"] for each in entries(record, "feeds", "uri")],
    }
