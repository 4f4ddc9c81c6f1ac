"""Facets and lengths, against the official client library and the PDS's own counter."""

import re
from pathlib import Path
from random import Random

import pytest
from hypothesis import given, strategies

from at_mcp.errors import CallError
from at_mcp.protocol.network import load_network
from at_mcp.protocol.records import check_length, count_graphemes
from at_mcp.social.richtext import RichText

BLUESKY = load_network("bluesky")
PIECES = [
    *"     \n\t\r\xa0\x85\x1c\u2003\u200a\u3000\ufeff",
    *"###＃@(().,;:!?\"'’-_/$。…",
    *"a7é€日\u0301\xad\u200b\u200d\u2060\ufe0f\u20e3\u0600٣",
    *("tea", "2026", "x" * 62, "👩‍👩‍👧", "👍🏽", "🇫🇷", "🇩", "क्षि", "각", "\r\n", "$TEA"),
    *(" @bob.test", "@Al-1.example.com", "example.com", "httpbin.org"),
    *(" https://example.com", "http://", "httpS://a.org/é?q=(1)#f", "HTTP://A.ORG"),
]


def facets(rich):
    """Each as (start, end, kind, value); a mention's value is its handle."""
    return flattened(rich.facets(BLUESKY, {handle: handle for handle in rich.handles}) or [])


def flattened(found):
    return sorted(
        (
            facet["index"]["byteStart"],
            facet["index"]["byteEnd"],
            feature["$type"].partition("#")[2],
            feature.get("did", "").lower() or feature.get("uri") or feature["tag"],
        )
        for facet in found
        for feature in facet["features"]
    )


@pytest.fixture(scope="module")
def official(node):
    """Generated texts, each with the official library's facets and grapheme count."""
    random = Random(4)
    texts = ["".join(random.choices(PIECES, k=random.randint(1, 14))) for _ in range(10_000)]
    results = node(Path(__file__).with_name("official_text.mjs"), texts)
    return list(zip(texts, results, strict=True))


def test_tags_have_the_official_librarys_ranges(official):
    compared = 0
    for text, theirs in official:
        if not re.search("[@$]|http|example", text, re.IGNORECASE):
            assert facets(RichText.of(text)) == flattened(theirs["facets"]), ascii(text)
            compared += bool(theirs["facets"])
    assert compared > 100


def test_rich_text_in_plain_prose_has_the_official_librarys_facets(node):
    words = ["tea", "é日👍🏽", "@bob.test", "example.com/a?b=c", "https://a.org/é", "$tea", "$5"]
    words += ["node.js", "a@b.org", "#tea", "www.a.co.uk", "$TOOLONG"]
    frames = ["{} ", "{}\n", "{}. ", "{}, ", "{}! ", "({}) ", "({}). "]
    random = Random(5)
    texts = [
        "".join(random.choice(frames).format(word) for word in random.choices(words, k=6))
        for _ in range(2000)
    ]
    results = node(Path(__file__).with_name("official_text.mjs"), texts)

    for text, theirs in zip(texts, results, strict=True):
        assert facets(RichText.of(text, rich=True)) == flattened(theirs["facets"]), ascii(text)


def test_graphemes_are_counted_as_the_pds_counts_them(official):
    for text, theirs in official:
        assert count_graphemes(text) == theirs["graphemes"], ascii(text)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Prix 5€ #café", [(10, 16, "tag", "café")]),
        ('(#tea) "#tea" #tea\'s', [(14, 20, "tag", "tea's")]),
        ("example.com $TEA #2026 a@bob.test https:// https:///x", []),
        ("(see https://a.org/b).", [(5, 20, "link", "https://a.org/b")]),
        ("@Bob.Test.", [(0, 9, "mention", "bob.test")]),
        ("#" + ("a" + "\u0301" * 9) * 40, []),
    ],
)
def test_cases_from_the_field(text, expected):
    assert facets(RichText.of(text)) == expected


@pytest.mark.parametrize(
    ("url", "shown"),
    [
        ("https://Example.com/", "example.com"),
        ("https://example.com/exactly/15?c=d", "example.com/exactly/15?c=d"),
        ("https://example.com/just/over/15?cd", "example.com/just/over/15..."),
        ("https://bank.example@example.com/x", "example.com/x"),
        ("http://[1:2]/path", "http://[1:2]/path"),
    ],
)
def test_a_link_is_shortened_as_the_app_does_it(url, shown):
    rich = RichText.of(f"é {url} #tea").with_short_links()

    assert rich.text == f"é {shown} #tea"
    end = 3 + len(shown)
    assert facets(rich) == [(3, end, "link", url), (end + 1, end + 5, "tag", "tea")]


@given(strategies.lists(strategies.sampled_from([*PIECES, "(https://a.org/" + "b" * 20])))
def test_shortening_keeps_every_link_and_moves_the_other_facets_with_their_text(pieces):
    whole = RichText.of("".join(pieces))
    short = whole.with_short_links()

    for span in short.spans:
        if span.kind != "link":
            assert short.text[span.start + 1 : span.end].lower() == span.value.lower()
    whole_links, short_links = (
        [span.value for span in rich.spans if span.kind == "link"] for rich in (whole, short)
    )
    assert short_links == whole_links


def test_a_refusal_says_by_how_much_the_text_is_over():
    check_length("name", "🇫🇷" * 20, graphemes=20, bytes=160)
    with pytest.raises(CallError, match="name has 23 graphemes, 3 over the limit of 20"):
        check_length("name", "🇫🇷" * 23, graphemes=20, bytes=160)
    with pytest.raises(CallError, match="name has 180 bytes of UTF-8, 20 over the limit of 160"):
        check_length("name", "👩‍👩‍👧" * 10, graphemes=20, bytes=160)
