"""Where a post's links, mentions and tags really point."""

from attrs import define

from at_mcp.network import Network
from at_mcp.quoting import defuse
from at_mcp.syntax import Json, is_did
from at_mcp.views.answers import child, children, kind_of, number, string
from at_mcp.views.text import address

_FEATURES = {f"richtext.facet#{name}": name for name in ("link", "mention", "tag")}
# Each feature repeats its span. Together they may cover the text, and this many bytes again.
_OVERLAP = 3000


@define
class Facet:
    """`text` is None where the range fits no part of the post."""

    type: str
    text: str | None
    uri: str | None
    did: str | None
    tag: str | None


def rich_text(network: Network, raw: str, given: list[Json]) -> tuple[str, list[Facet], bool]:
    """
    The text with each destination after its span as `<…>`, the facets, and whether that is all.

    The author's own `<` and backslash are escaped, so only our markers are bare.
    """
    if not given:
        return _escaped(raw), [], True
    data = raw.encode()
    facets, markers, room = [], [], len(data) + _OVERLAP
    for facet in given:
        index = child(facet, "index")
        start, end = number(index, "byteStart"), number(index, "byteEnd") or 0
        if start is None or not 0 <= start < end <= len(data):
            start = end = 0
        for feature in children(facet, "features"):
            if (room := room - (end - start)) < 0:
                break
            span = _span(data[start:end])
            kind = kind_of(network, feature)
            uri, did, tag = (string(feature, key) for key in ("uri", "did", "tag"))
            facets.append(Facet(_FEATURES.get(kind, "unsupported"), span, uri, did, tag))
            if span and uri and kind == "richtext.facet#link":
                markers.append((end, str(address(uri))))
            elif span and did and kind == "richtext.facet#mention" and is_did(did):
                markers.append((end, did))
    pieces, start = [], 0
    for end, destination in sorted(markers):
        pieces += [_escaped(data[start:end].decode()), f" <{destination}>"]
        start = end
    return "".join([*pieces, _escaped(data[start:].decode())]), facets, room >= 0


def _span(data: bytes) -> str | None:
    try:
        return data.decode() or None
    except UnicodeDecodeError:
        return None


def _escaped(text: str) -> str:
    return defuse(text.replace("\\", "\\\\").replace("<", "\\<"))
