"""What each format gives a host, and who chooses it."""

import re

from support.pictures import swatch
from support.rig import tool_call


async def test_the_text_format_reads_as_text_alone(rig, network):
    agent = await rig.agent(format="text", tools="core")
    posts = [await agent.call("post", text=text, images=[swatch()]) for text in ("one", "two")]
    network.settle()
    listed = await agent.tools()
    assert len(listed) <= 40 and not [each for each in listed.values() if "outputSchema" in each]
    assert posts[1]["uri"] in posts[1].text
    for tool in ("identity_status", "get_unread_count"):
        assert (await agent.call(tool)).data

    page = await agent.call("get_timeline", limit="1", format=None)
    structured = await agent.call("get_timeline", limit=1.0, format=" JSON")
    assert page.data is None and "ignored" not in page.text and "ignored" not in structured.data
    assert posts[1]["uri"] in page.text and structured["cursor"] in page.text
    assert "ignored arguments: format" in (await agent.call("get_timeline", format="xml")).text
    assert (await agent.refused("invalid_arguments", "get_timeline", limit=-1)).data is None
    assert "get_drafts" not in listed and (await agent.call("get_drafts")).text

    # A grant's own terms beat the settings.
    other = await rig.client(format="json", tools="reading,inbox", scope="read")
    listed = await other.tools()
    assert "get_inbox" in listed and not listed.keys() & {"ack_inbox", "get_profile"}
    assert (await other.call("get_timeline"))["count"] == 2
    pictures = await other.call("get_post_images", uri=posts[0]["uri"])
    assert pictures.data is None and [each.type for each in pictures.content] == ["text", "image"]


async def test_a_read_may_ask_for_the_other_plain_format(rig, agent, network):
    uri = agent.person.post("tea")["uri"]
    network.settle()
    for granted, asked in ("text", "compact"), ("compact", "text"):
        client = await rig.client(format=granted)
        for format in asked, granted:
            page = await client.call("get_timeline", format=format)
            assert "> tea" in page.text and (uri in page.text) == (format == "text")


async def test_a_muted_word_s_end_is_to_the_minute_in_compact(rig, agent):
    await agent.call("mute_word", value="tea", duration="7d")

    preferences = await (await rig.client(format="compact")).call("get_preferences")

    assert re.search(r"until \S+T\d\d:\d\dZ", preferences.text)


async def test_a_listed_output_schema_is_honoured_even_when_text_is_asked_for(agent):
    assert "outputSchema" in (await agent.tools())["get_timeline"]
    assert (await agent.call("get_timeline", format="text"))["items"] == []


async def test_a_failed_call_names_the_arguments_that_it_ignored(agent):
    for code, tool, arguments in [
        ("invalid_arguments", "search_posts", {"q": "tea"}),
        ("invalid_arguments", "get_thread", {"q": "tea"}),
        ("handle_not_resolved", "follow", {"q": "tea", "actor": "nobody.test"}),
    ]:
        result = await agent.refused(code, tool, **arguments)
        assert result["ignored"] == ["q"] and result.text.endswith("ignored arguments: q")


async def test_half_a_surrogate_pair_breaks_nothing(agent, rig):
    token, half = rig.grant(), "tea \ud83d"

    async def send(message):
        return await (await rig.post(token, message)).json()

    for code, message in [
        ("invalid_post_text", tool_call("post", text=half)),
        ("invalid_arguments", tool_call("search_posts", query=half)),
        ("invalid_arguments", tool_call("post", text="tea", idempotency_key=half)),
    ]:
        assert (await send(message))["result"]["structuredContent"]["code"] == code
    assert (await send(tool_call(half)))["error"]["code"] == -32602
    posted = await send(tool_call("post", half, text="whole", **{half: half}))
    assert posted["result"]["structuredContent"]["ignored"] == ["tea ?"]
    assert agent.person.texts() == ["whole"]
