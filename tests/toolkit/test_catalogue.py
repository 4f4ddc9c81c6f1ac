"""What hosts are shown: its size and its plainness."""

import json
import re
from pathlib import Path

import pytest
from jsonschema import Draft7Validator, Draft202012Validator

from at_mcp.accounts.grants import Grant
from at_mcp.protocol.network import BUILT_IN, load_network
from at_mcp.service import CATALOGUE
from at_mcp.toolkit import manual
from at_mcp.util.codec import encode

ROOT = Path(__file__).parents[2]
PLAIN_TYPES = {"object", "array", "string", "integer", "boolean"}
PLAIN_KEYWORDS = {"type", "description", "default", "enum", "minimum", "maximum"} | {
    *("properties", "required", "items", "minItems", "maxItems")
}
on_each_network = pytest.mark.parametrize("name", BUILT_IN)


def nodes(schema, path=""):
    yield path, schema
    for name, each in schema.get("properties", {}).items():
        yield from nodes(each, f"{path}.{name}".lstrip("."))
    if "items" in schema:
        yield from nodes(schema["items"], f"{path}[]")


@on_each_network
@pytest.mark.parametrize(
    ("tools", "format", "budget"),
    [("core", "text", 32_000), ("full", "text", 70_000), ("full", "json", 400_000)],
)
def test_the_list_fits_its_budget(name, tools, format, budget):
    assert (
        len(
            encode(
                {
                    "tools": CATALOGUE.listing(
                        load_network(name), Grant.trusted("test"), format, tools
                    )
                }
            )
        )
        <= budget
    )


@on_each_network
def test_every_entry_is_plain_and_complete(name):
    for entry in CATALOGUE.listing(load_network(name), Grant.trusted("test"), "json", "full"):
        assert re.fullmatch("[a-z_]{1,32}", entry["name"]) and entry["title"]
        assert entry["description"] and "{" not in entry["description"]
        for hint in ("readOnly", "destructive", "idempotent", "openWorld"):
            assert type(entry["annotations"][f"{hint}Hint"]) is bool
        assert entry["inputSchema"]["type"] == "object"
        for path, node in nodes(entry["inputSchema"]):
            assert node["type"] in PLAIN_TYPES and node.keys() <= PLAIN_KEYWORDS, path
            assert ("items" in node) == (node["type"] == "array")
            if "default" in node:
                Draft202012Validator(node).validate(node["default"])
        Draft7Validator.check_schema(entry["inputSchema"])
        assert ("outputSchema" in entry) == (entry["name"] != "get_post_images")


def test_a_write_says_whether_it_spends_the_quota():
    for entry in CATALOGUE.listing(load_network("bluesky"), Grant.trusted("test"), "text", "full"):
        hints = entry["annotations"]
        spends = entry["name"] in ("post", "reply", "post_thread", "repost")
        expected = None if hints["readOnlyHint"] else spends
        assert hints.get("at_mcp/publicWrite") == hints.get("kite/publicWrite") == expected
        assert entry["description"].endswith("Spends write quota.") == spends


def test_tool_sets():
    def names(text):
        return {tool.name for tool in CATALOGUE.tool_set(text)}

    core = names("core")
    assert len(core) <= 40 and core == names("default") and names("full") == CATALOGUE.tools.keys()
    day = "get_inbox ack_inbox get_timeline get_thread search_posts post reply like follow block"
    more = "report mute_thread hide_reply get_exchanges get_post_stats"
    assert core >= {*day.split(), *more.split()}
    assert names("inbox") == {"get_inbox", "ack_inbox"}
    assert names(" Core, saved ") == core | names("saved") != core
    for wrong in ("", ",", "core,postings"):
        with pytest.raises(ValueError, match="not one of core, full, account, "):
            CATALOGUE.tool_set(wrong)


def test_the_core_tools_send_a_model_to_no_tool_that_it_lacks():
    listed = CATALOGUE.listing(load_network("bluesky"), Grant.trusted("test"), "text", "core")
    named = set(re.findall(r"[a-z]+(?:_[a-z]+)+", json.dumps(listed))) & CATALOGUE.tools.keys()
    assert named <= {entry["name"] for entry in listed}


def test_the_reference_page_is_current():
    assert (ROOT / "docs/tools.md").read_text("utf-8") == manual.page(CATALOGUE), "run: make docs"
