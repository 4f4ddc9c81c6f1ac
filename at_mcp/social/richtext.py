"""Mentions, links and tags: the facets of our own text, and reading those of others'."""

import re
from collections.abc import Callable, Mapping
from itertools import accumulate
from urllib.parse import urlsplit

from attrs import define, evolve, frozen

from at_mcp.protocol.network import Network
from at_mcp.protocol.syntax import Json, is_did
from at_mcp.social.detection import Span, find_spans
from at_mcp.social.fields import child, children, kind_of, number, string
from at_mcp.social.text import Text, address, identifier, say
from at_mcp.util.escaping import defuse, excerpt

_WEB_URL = re.compile(r"http(?i:s?)://[^/\s\ufeff][^\s\ufeff]*")
_LONGEST_SHOWN_PATH, _CUT_PATH = 15, 13
_FEATURE_FIELD = {"mention": "did", "link": "uri", "tag": "tag"}
_FORMS = {"domain": "bare domain", "cashtag": "cashtag", "words": "Markdown link"}


@frozen
class RichText:
    """A text of ours, with the mentions, links and tags found in it."""

    text: str
    spans: list[Span]

    @classmethod
    def of(cls, text: str, rich: bool = False) -> "RichText":
        """With `rich`, bare domains and cashtags count, and `[words](url)` becomes its words."""

        def words(span: Span) -> str | None:
            return text[span.start + 1 : text.index("]", span.start)] if _is_worded(span) else None

        return cls(text, find_spans(text, rich))._showing(words)

    @property
    def handles(self) -> list[str]:
        return list(dict.fromkeys(span.value for span in self.spans if span.kind == "mention"))

    def with_short_links(self) -> "RichText":
        """Links shown as the app's composer shows them. Each still leads to its whole URL."""

        def short(span: Span) -> str | None:
            return _short_url(span.value) if span.kind == "link" and not _is_worded(span) else None

        return self._showing(short)

    def _showing(self, instead: Callable[[Span], str | None]) -> "RichText":
        """With other text for some of the spans."""
        if not any(map(instead, self.spans)):
            return self
        pieces, spans = [], []
        copied = saved = 0
        for span in self.spans:
            shown, start = instead(span) or self.text[span.start : span.end], span.start - saved
            pieces += [self.text[copied : span.start], shown]
            spans.append(evolve(span, start=start, end=start + len(shown)))
            copied, saved = span.end, span.end - spans[-1].end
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


def text_warnings(text: str, rich: bool) -> list[str]:
    """What will not read as its writer probably meant, with an example of each kind."""
    warnings = []
    examples = {
        span.form: f"the {_FORMS[span.form]} {excerpt(text[span.start : span.end], 40)}"
        for span in reversed([] if rich else find_spans(text, rich=True))
        if span.form
    }
    if examples:
        listed = ", ".join(examples[form] for form in sorted(examples))
        warnings.append(f"Without rich: true, this stays as typed: {listed}.")
    if "\\n" in text:
        warnings.append("The text has a backslash and an n, which is not a line break.")
    return warnings


def _is_worded(span: Span) -> bool:
    return span.form == "words"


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


def facet_text(facet: Facet) -> Text:
    """For a dry run: where one of our own facets leads."""
    if facet.uri:
        return say("link: {} leads to {}", facet.text or "", address(facet.uri))
    if facet.did:
        return say("mention: {} is {}", facet.text or "", identifier(facet.did))
    return say("tag: {}", facet.text or "")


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
