"""Finding whose labels an answer holds."""

from at_mcp.tools.shared.moderation import _label_sources
from support.posts import post_view


def by(source):
    return {"labels": [{"src": source, "val": "rude"}]}


def test_labels_are_found_on_posts_authors_and_quotes_at_any_depth():
    quoted = {"cid": "c", "value": {}, "author": by("quoted author"), **by("quote")}
    post = post_view("a", author=by("author"), embed={"record": {"record": quoted}}, **by("post"))
    thread = {"post": post}
    for _ in range(5000):
        thread = {"parent": thread}
    answer = {"thread": thread, "others": [None, {"value": {"post": post_view("b", **by("b"))}}]}

    assert _label_sources(answer) == {"post", "author", "quote", "quoted author", "b"}


def test_a_stranger_s_record_cannot_name_a_labeler_to_be_read():
    quoted = {"cid": "c", "value": by("in a quote")}
    post = post_view("a", record=by("in a post"), embed={"record": quoted})

    assert _label_sources({"feed": [{"post": post}]}) == set()
