from itertools import pairwise

from hypothesis import given
from hypothesis import strategies as st

from at_mcp.social.reverting import Reverter

records = st.dictionaries(st.sampled_from("abc"), st.integers(0, 2))


def words(*values):
    return [{"$type": "x#mutedWordsPref", "items": [{"value": each} for each in values]}]


@given(st.lists(records, min_size=2, max_size=5))
def test_a_chain_that_nobody_else_touched_unwinds_to_its_start(versions):
    now, theirs = versions[-1], set()
    for before, after in reversed(list(pairwise(versions))):
        now = Reverter(theirs).fields(before, after, now)
    assert now == versions[0]


@given(records, records, records)
def test_a_field_that_differs_from_the_edit_stays(before, after, now):
    reverted = Reverter().fields(before, after, now)
    for name in "abc":
        source = before if now.get(name) == after.get(name) else now
        assert reverted.get(name) == source.get(name)


def test_facets_never_go_back_onto_another_text():
    before = {"description": "@bob", "descriptionFacets": [1]}
    now = {"description": "a person's"}
    assert Reverter().fields(before, {"description": "the agent's"}, now) == now


def test_an_item_that_a_person_put_back_is_theirs_and_its_neighbours_are_not():
    now, theirs = words("tea", "milk"), set()
    edits = [
        (words("tea", "milk"), words("milk")),
        (words("tea"), words("tea", "milk")),
        ([], words("tea")),
    ]
    for before, after in edits:
        now = Reverter(theirs).preferences(before, after, now)
    assert now == words("tea")
