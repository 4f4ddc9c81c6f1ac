"""Arguments as models send them."""

import json
from functools import cache
from typing import Annotated, Literal

import pytest
from attrs import frozen
from hypothesis import given
from hypothesis import strategies as st
from jsonschema import Draft202012Validator

from at_mcp.errors import CallError
from at_mcp.protocol.network import load_network
from at_mcp.service import CATALOGUE
from at_mcp.toolkit.argument_types import Actor, arg
from at_mcp.toolkit.arguments import Arguments
from at_mcp.toolkit.declaration import Pictures
from at_mcp.toolkit.schemas import input_schema, output_schemas
from support.arbitrary import any_text, near, now

NETWORK = load_network("bluesky")


@frozen(kw_only=True)
class Cup:
    size: Literal["small", "extra_large"]
    hot: bool = True


@frozen(kw_only=True)
class Order:
    text: str | None = None
    note: Annotated[str | None, arg(clears=True)] = None
    count: Annotated[int, arg(minimum=1, maximum=50)] = 20
    milk: bool | None = None
    names: Annotated[list[str] | None, arg(maximum=3)] = None
    cup: Cup | None = None
    cups: list[Cup] | None = None
    guest: Actor | None = None


def read(sent):
    arguments = Arguments(NETWORK)
    arguments.read(Order, sent)
    return now(arguments.resolve(None)), arguments.ignored


def refusal(sent):
    with pytest.raises(CallError) as raised:
        read(sent)
    return raised.value


@pytest.mark.parametrize(
    ("sent", "meant"),
    [
        *(({"count": each}, Order(count=5)) for each in ("5", 5.0, "5.0", " 5 ")),
        *(({"milk": each}, Order(milk=False)) for each in ("false", "False", " FALSE")),
        *(({"names": each}, Order(names=["en"])) for each in ("en", '["en"]')),
        ({"names": "[]"}, Order(names=[])),
        ({"names": "a, b"}, Order(names=["a, b"])),
        ({"names": [7, "[1]"]}, Order(names=["7", "[1]"])),
        ({"cup": '{"size": "Extra Large"}'}, Order(cup=Cup(size="extra_large"))),
        *(
            ({"cups": each}, Order(cups=[Cup(size="small")]))
            for each in ({"size": "small"}, '{"size":"small"}', ['{"size":"small","hot":"true"}'])
        ),
        ('{"count": "5"}', Order(count=5)),
        *((nothing, Order()) for nothing in (None, "", [])),
        *(
            (dict.fromkeys(("text", "count", "milk", "names", "cup", "guest"), each), Order())
            for each in (None, "", " ")
        ),
        ({"count": "null", "cup": "null", "note": None}, Order()),
        ({"note": ""}, Order(note="")),
        *(({"count": each}, Order()) for each in (0, "0", 0.0, False, [])),
        ({"guest": " NULL", "note": "null", "text": False, "cup": []}, Order()),
        *(({"names": each}, Order()) for each in ([None], ["", "null"], '[""]')),
        ({"names": ["", "a", None, " ", ""]}, Order(names=["a"])),
        *(({"cups": each}, Order()) for each in ({}, [{"size": "", "lid": 0}], '[{"size":null}]')),
        ({"cups": [{"size": "null"}, {"SIZE": "small"}]}, Order(cups=[Cup(size="small")])),
        ({"Count": 5, "count": "5", "MILK": True, "milk": None}, Order(count=5, milk=True)),
        *(({"text": each}, Order(text=each)) for each in ("[1]", "null", "5", '"a"', " a ")),
    ],
)
def test_what_is_sent_is_read_as_meant(sent, meant):
    assert read(sent) == (meant, [])


@pytest.mark.parametrize(
    "sent",
    [
        *({"count": each} for each in (True, 5.5, -1, "51", "five", "NaN", "1e999", "9" * 5000)),
        *({"milk": each} for each in (2, "maybe", [True])),
        *({"text": each} for each in (True, ["a"], {"a": 1}, "\ud83d")),
        *({"names": each} for each in ([True], [["a"]], ["a"] * 4)),
        {"cup": "small"},
        {"milk": False, "Milk": True},
        # It may mean "none at all", which leaving it out does not.
        {"names": False},
        {str(number): 1 for number in range(2001)},
        ["text"],
    ],
    ids=lambda sent: ascii(sent)[:40],
)
def test_what_has_no_clear_meaning_is_refused(sent):
    assert refusal(sent).code.name == "invalid_arguments"


def test_a_refusal_lists_each_problem_with_what_is_allowed():
    error = refusal({"count": -1, "milk": "some", "cups": [{"size": "vast"}, {"hot": True}]})
    assert error.details["problems"] == [
        {"path": "count", "message": "must be a whole number from 1 to 50"},
        {"path": "milk", "message": "must be true or false"},
        {"path": "cups[0].size", "message": "must be one of extra_large, small"},
        {"path": "cups[1].size", "message": "is required, and must be one of extra_large, small"},
    ]
    for problem in error.details["problems"]:
        assert "{path} {message}".format(**problem) in str(error)


def test_unknown_arguments_are_named():
    order, ignored = read({"sugar": 2, "cups": [{"size": "small", "lid": True}]})
    assert (order, ignored) == (Order(cups=[Cup(size="small")]), ["cups[0].lid", "sugar"])
    assert len(json.dumps(read({f"{number} {'x' * 1000}": 1 for number in range(999)})[1])) < 5000


@pytest.mark.parametrize(
    "sent",
    [
        {"guest": "no one " * 100_000},
        {"cups": [{"hot": True}] * 1000},
    ],
)
def test_a_refusal_stays_short(sent):
    assert len(json.dumps(refusal(sent).fields())) < 5000


@given(
    any_text.filter(lambda text: text.strip() and text == text.encode(errors="replace").decode())
)
def test_a_string_is_never_reinterpreted(text):
    for sent in (text, json.dumps(text), json.dumps([text])):
        names = None if sent.strip().lower() == "null" else [sent]
        assert read({"text": sent, "names": [sent]})[0] == Order(text=sent, names=names)


@given(st.integers(1, 50), st.booleans(), st.lists(st.text(), max_size=3), st.booleans())
def test_a_value_means_the_same_inside_a_string(count, milk, names, hot):
    sent = {"count": count, "milk": milk, "names": names, "cup": {"size": "small", "hot": hot}}
    assert read({name: json.dumps(value) for name, value in sent.items()}) == read(sent)


@cache
def arguments_and_judge(name):
    tool = CATALOGUE.tools[name]
    schema = {} if tool.result is Pictures else output_schemas([tool.result])[tool.result]
    return near(input_schema(tool.arguments, NETWORK)), Draft202012Validator(schema)


@given(st.data())
def test_any_arguments_are_taken_or_refused_within_the_output_schema(data):
    for name in data.draw(
        st.lists(st.sampled_from(sorted(CATALOGUE.tools)), min_size=5, max_size=5)
    ):
        plausible, judge = arguments_and_judge(name)
        try:
            Arguments(NETWORK).read(CATALOGUE.tools[name].arguments, data.draw(plausible))
        except CallError as error:
            judge.validate(error.fields())
