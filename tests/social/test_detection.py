"""Where links, mentions and tags start and end, in every script."""

from itertools import pairwise

import pytest
from hypothesis import given, strategies

from at_mcp.social.richtext import RichText, is_web_url, text_warnings

URLS = [
    "https://example.com",
    "https://example.com/",
    "http://localhost:8080/a?b[]=1&c=%20#d",
    "https://my-site.example.co.uk/a/b.html",
    "https://en.wikipedia.org/wiki/Tea_(meal)",
    "https://en.wikipedia.org/wiki/Bose–Einstein",
    "https://ja.wikipedia.org/wiki/アール・グレイ",
    "https://fa.wikipedia.org/wiki/چای\u200cخانه",
    "https://hi.wikipedia.org/wiki/चाय",
    "https://пример.рф/чай",
    "https://www.例え.jp",
    "https://i❤.ws",
    "http://[::1]:80/a",
    "http://127.0.0.1",
    "https://example.com/@bob.test/v1...v2",
    'https://example.com/?q="tea"',
    "https://web.archive.org/web/2020/https://example.com/a",
]
FRAMES = [
    *("{}", "詳しくは {}。", "{}، شكرا", '"See {}"', "See {}...", "**See {}**", "_See {}_"),
    *("詳情：{}", "（{}）", "👉{}👈", "{}。明日会いましょう。", "请看{}，谢谢", "「{}」", "«{}»"),
    *("({}).", "[{}]", "<{}>", "`{}`", "'{}'", "“{}”", "‘{}’", "{}?!", "{}…", "{}—or not", "{}।"),
    *("\u202a{}\u202c", "\u2066{}\u2069", "\u200f{}\u200e", "Merci à l'{}", "{}؟", "{}։", "{}።"),
    *("ดูที่{} นะ", r"a\n{}\n\nb", "~~{}~~", "see:{}", "so...{}", "{}❤️"),
]


def live(text, rich=False):
    found = RichText.of(text, rich)
    return [(found.text[span.start : span.end], span.value) for span in found.spans]


@pytest.mark.parametrize("frame", FRAMES)
def test_what_surrounds_a_link_or_a_mention_is_no_part_of_it(frame):
    for url in URLS:
        assert live(frame.format(url)) == [(url, url)]
    assert live(frame.format("@Al-1.bsky.social")) == [("@Al-1.bsky.social", "al-1.bsky.social")]
    for domain in ("example.com", "9-to-5.co.uk/a?b=c"):
        assert live(frame.format(domain), rich=True) == [(domain, f"https://{domain}")]
        assert live(frame.format(domain)) == []

    short = RichText.of(frame.format("https://example.com/" + "p" * 50)).with_short_links()
    assert short.text == frame.format("example.com/pppppppppppp...")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("https://example.comをご覧ください", ["https://example.com"]),
        ("https://example.com에서 @bob.test님", ["https://example.com", "@bob.test"]),
        ("https://example.com's https://a.org-ish", ["https://example.com", "https://a.org"]),
        ("https://a.org/b,https://c.org/d(e", ["https://a.org/b", "https://c.org/d"]),
        ("https://youtu.be/abc_ https://a.org/b-", ["https://youtu.be/abc_", "https://a.org/b-"]),
        ("[words](https://a.org/b)", ["https://a.org/b"]),
        ("https://a.org./b https://c.org.", ["https://a.org./b", "https://c.org"]),
        ("#お茶：https://a.org", ["#お茶", "https://a.org"]),
        ("@a.test/@b.test--hi .@c.test's", ["@a.test", "@b.test", "@c.test"]),
        ("a@b.test é@b.test e\u0301@b.test иван@b.test a_@b.test @a@b.test @b.test_x", []),
        ("example.com/@bob.test example.com/https://a.org xhttps://a.org https://...", []),
    ],
)
def test_edges(text, expected):
    assert [shown for shown, _ in live(text)] == expected


def test_a_capital_in_the_scheme_stays_in_the_text_and_out_of_the_target():
    assert live("Https://a.org/B") == [("Https://a.org/B", "https://a.org/B")]


def test_rich_text_links_words_and_leaves_alone_what_is_no_address():
    text = "é [the @a.test #1 guide](https://a.org/Tea_(meal)), [茶](b.org) $tea #x"
    rich = RichText.of(text, rich=True)

    assert rich.text == rich.with_short_links().text == "é the @a.test #1 guide, 茶 $tea #x"
    assert live(text, rich=True) == [
        ("the @a.test #1 guide", "https://a.org/Tea_(meal)"),
        ("茶", "https://b.org"),
        ("$tea", "$TEA"),
        ("#x", "x"),
    ]
    plain = "a[0](x) [a](javascript:b) me.co@a.org node.js e.g. 1.5 Done.It $5 US$A src/a.py"
    assert RichText.of(plain, rich=True) == RichText(plain, [])
    assert text_warnings(plain, rich=False) == []


def test_warnings_name_what_rich_would_have_made_live():
    text = r"a.org b.org $TEA [x](https://c.org) https://d.org\n\n#tea"
    stays, backslash = text_warnings(text, rich=False)

    assert all(each in stays for each in ('"a.org"', '"$TEA"', '"[x](https://c.org)"', "rich"))
    assert text_warnings(text, rich=True) == [backslash]
    assert text_warnings("https://a.org @a.org #a.org\n", rich=False) == []


PIECES = [*URLS, *" \n()[]#@$_*.,。\\n日é👉\u202a", "a.org", "@bob.test", "$TEA", "](", "https://"]


@given(strategies.lists(strategies.sampled_from(PIECES)).map("".join), strategies.booleans())
def test_spans_never_overlap_and_only_worded_links_change_the_text(text, rich):
    found = RichText.of(text, rich)

    for each in (found, found.with_short_links()):
        edges = [0, *(edge for span in each.spans for edge in (span.start, span.end))]
        assert all(a <= b for a, b in pairwise([*edges, len(each.text)]))
        assert all(span.start < span.end for span in each.spans)
    assert all(is_web_url(span.value) for span in found.spans if span.kind == "link")
    assert (found.text != text) == any(span.form == "words" for span in found.spans)
    assert rich or not any(span.form for span in found.spans)
