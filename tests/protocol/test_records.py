"""A string that a PDS would refuse in a post must be refused here, where it costs no quota."""

from pathlib import Path
from random import Random

from at_mcp.protocol.records import is_cid, record_cid
from at_mcp.protocol.syntax import is_post_language, tidy_language

FIRST = ["en", "ZH", "haw", "x", "i", "e", "engl", "é"]
SUBTAGS = [
    "US",
    "gb",
    "419",
    "Hans",
    "yue",
    "1901",
    "rozaj",
    "ROZAJ",
    "u",
    "t",
    "x",
    "1",
    "",
    "٣٣٣",
]


def test_languages_and_cids_are_judged_as_the_pds_judges_them(node):
    random, cid = Random(4), record_cid({})
    texts = [
        tidy_language("-".join([random.choice(FIRST), *random.choices(SUBTAGS, k=count)]))
        for count in [0, 1, 2, 3, 4, 5] * 1000
    ]
    texts += [
        cid,
        cid.upper(),
        cid[:-1],
        f"{cid}aa",
        f"/ipfs/{cid}",
        cid.replace("bafyr", "bafkr", 1),
        "",
        "\ud800",
    ]

    verdicts = node(Path(__file__).with_name("official_syntax.mjs"), texts)

    for text, theirs in zip(texts, verdicts, strict=True):
        assert {"cid": is_cid(text), "language": is_post_language(text)} == theirs, ascii(text)
    assert sum(each["language"] for each in verdicts) > 500
