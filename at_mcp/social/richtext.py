"""Mentions, links and tags: found in our text as the app finds them, and read from others'."""

import re
from collections.abc import Iterator, Mapping
from itertools import accumulate
from operator import attrgetter
from typing import Literal
from urllib.parse import urlsplit

import regex
from attrs import define, evolve, frozen

from at_mcp.protocol.network import Network
from at_mcp.protocol.records import excess
from at_mcp.protocol.syntax import Json, is_did, is_handle
from at_mcp.social.fields import child, children, kind_of, number, string
from at_mcp.social.text import address
from at_mcp.util.escaping import defuse

# JavaScript's white space, which is not Python's.
_SPACE = "\t-\r \xa0\u1680\u2000-\u200a\u2028\u2029\u202f\u205f\u3000\ufeff"
_INVISIBLE = "\xad\u2060\u200b-\u200d\u20e2"
_WORD_START = f"(?<![^{_SPACE}(])"

_MENTION = re.compile(rf"{_WORD_START}@([a-zA-Z0-9.-]+)\b", re.ASCII)
# A bare domain is no link, but none can start inside it either.
_ADDRESS = re.compile(
    rf"{_WORD_START}(?:https?://|[a-z][a-z0-9]*\.(?=[a-z0-9]))[^{_SPACE}]+",
    re.ASCII | re.IGNORECASE,
)
_WEB_URL = re.compile(f"http(?i:s?)://[^/{_SPACE}][^{_SPACE}]*", re.ASCII)
_TAG = re.compile(f"(?<![^{_SPACE}])[#＃](?!\ufe0f)([^{_SPACE}{_INVISIBLE}]+)")
_TAG_SUBSTANCE = regex.compile(r"[^0-9\p{P}]")
_FINAL_PUNCTUATION = regex.compile(r"(?r)\p{P}*")

TAG_GRAPHEMES, TAG_BYTES = 64, 640
_LONGEST_SHOWN_PATH, _CUT_PATH = 15, 13
_FEATURE_FIELD = {"mention": "did", "link": "uri", "tag": "tag"}
_ORDER = attrgetter("start", "end")


@frozen
class Span:
    """Characters `start` to `end` of a text, and the handle, URL or tag that they stand for."""

    start: int
    end: int
    kind: Literal["mention", "link", "tag"]
    value: str


@frozen
class RichText:
    """A text of ours, with the mentions, links and tags found in it."""

    text: str
    spans: list[Span]

    @classmethod
    def of(cls, text: str) -> "RichText":
        return cls(text, sorted([*_mentions(text), *_links(text), *_tags(text)], key=_ORDER))

    @property
    def handles(self) -> list[str]:
        return list(dict.fromkeys(span.value for span in self.spans if span.kind == "mention"))

    def with_short_links(self) -> "RichText":
        """Links shown as the app's composer shows them. Each still leads to its whole URL."""
        if not any(span.kind == "link" for span in self.spans):
            return self
        pieces, spans = [], list[Span]()
        copied = saved = 0
        for span in self.spans:
            start = span.start - saved
            if span.kind == "link":
                shown = _short_url(span.value)
                pieces += [self.text[copied : span.start], shown]
                while spans and spans[-1].end > start:
                    # A hashtag that ran on into this link no longer spells its tag.
                    spans.pop()
                spans.append(evolve(span, start=start, end=start + len(shown)))
                copied, saved = span.end, span.end - spans[-1].end
            elif span.start >= copied:
                spans.append(evolve(span, start=start, end=span.end - saved))
        return RichText("".join([*pieces, self.text[copied:]]), spans)

    def facets(self, network: Network, dids: Mapping[str, str]) -> list[Json] | None:
        """None if there are none. A handle that is not in `dids` stays plain text."""
        if not self.spans:
            return None
        offsets = [0, *accumulate(len(character.encode()) for character in self.text)]
        facets = []
        for span in self.spans:
            if value := dids.get(span.value) if span.kind == "mention" else span.value:
                kind = network.nsid(f"richtext.facet#{span.kind}")
                facets.append(
                    {
                        "index": {"byteStart": offsets[span.start], "byteEnd": offsets[span.end]},
                        "features": [{"$type": kind, _FEATURE_FIELD[span.kind]: value}],
                    }
                )
        return facets or None


def is_web_url(text: str) -> bool:
    """Whether a PDS takes `text` as an HTTP(S) URI."""
    return _WEB_URL.fullmatch(text) is not None


def _mentions(text: str) -> Iterator[Span]:
    for match in _MENTION.finditer(text):
        if is_handle(match[1]):
            yield Span(*match.span(), "mention", match[1].lower())


def _links(text: str) -> Iterator[Span]:
    for match in _ADDRESS.finditer(text):
        url = match[0][:-1] if match[0][-1] in ".,;:!?" else match[0]
        if "(" not in url:
            url = url.removesuffix(")")
        if is_web_url(url):
            yield Span(match.start(), match.start() + len(url), "link", url)


def _tags(text: str) -> Iterator[Span]:
    for match in _TAG.finditer(text):
        punctuation = _FINAL_PUNCTUATION.match(match[1])
        assert punctuation is not None
        tag = match[1][: punctuation.start()]
        if _TAG_SUBSTANCE.search(tag) and not excess(tag, TAG_GRAPHEMES, TAG_BYTES):
            yield Span(match.start(), match.start(1) + len(tag), "tag", tag)


def _short_url(url: str) -> str:
    try:
        parts = urlsplit(url)
    except ValueError:
        return url
    # Whatever comes before an `@` only looks like the host.
    host = parts.netloc.rpartition("@")[2].lower()
    if not host or "\\" in parts.netloc:
        return url
    path = "" if parts.path == "/" else parts.path
    path += f"?{parts.query}" if parts.query else ""
    path += f"#{parts.fragment}" if parts.fragment else ""
    return host + (f"{path[:_CUT_PATH]}..." if len(path) > _LONGEST_SHOWN_PATH else path)


@define
class Facet:
    """
    A mention, link or tag in a post that was read.

    `text` is None where the range fits no part of the post.
    """

    type: str
    text: str | None
    uri: str | None
    did: str | None
    tag: str | None


_FEATURES = {f"richtext.facet#{name}": name for name in ("link", "mention", "tag")}
# Each feature repeats its span. Together they may cover the text, and this many bytes again.
_OVERLAP = 3000
_CONTINUATION_BYTES = range(0x80, 0xC0)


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
        start, end = _whole_characters(data, start, end)
        for feature in children(facet, "features"):
            if (room := room - (end - start)) < 0:
                break
            span = data[start:end].decode() or None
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


def _whole_characters(data: bytes, start: int | None, end: int) -> tuple[int, int]:
    """The characters that a range touches. The app links one that overruns or splits them."""
    if start is None or not 0 <= start < (end := min(end, len(data))):
        return 0, 0
    while data[start] in _CONTINUATION_BYTES:
        start -= 1
    while end < len(data) and data[end] in _CONTINUATION_BYTES:
        end += 1
    return start, end


def _escaped(text: str) -> str:
    return defuse(text.replace("\\", "\\\\").replace("<", "\\<"))
