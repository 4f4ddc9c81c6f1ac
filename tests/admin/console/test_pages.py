"""What the console's pages say, read without a browser."""

import re

import pytest

from at_mcp.admin.console import activity, overview
from at_mcp.admin.wording import stall_of
from at_mcp.protocol.syntax import format_time
from at_mcp.store.activity import Activity, ActivityRow
from support import proxy
from support.console import sign_in
from support.network import on_the_fake

network = on_the_fake


def listed(answer):
    return re.findall(r'<th scope="row"><a [^>]*>([^<]+)', answer.text)


async def test_trouble_comes_first_and_the_rest_is_paged_and_searched(rig):
    people = [rig.add(f"agent{number:02}") for number in range(overview.PAGE + 1)]
    rig.add("zebra", password="wrong")
    await rig.start()
    console = await sign_in(rig)

    first, last = await console.get(), await console.get("?page=99")

    assert "1 account needs attention" in first.text and "no working login" in first.text
    assert listed(first)[:2] == ["zebra", "agent00"] and len(listed(first)) == overview.PAGE
    assert listed(last) == ["agent24", "agent25"] and "Page 2 of 2" in last.text
    assert listed(await console.get(f"?q=+@{people[7].handle.upper()}+")) == ["agent07"]
    assert listed(await console.get(f"?q={people[8].did}")) == ["agent08"]
    assert "No account matches <q><bdi>&lt;b&gt;" in (await console.get("?q=<b>")).text


async def test_activity_is_charted_filtered_and_paged(rig):
    agent = await rig.agent()
    table, now = Activity(rig.daemon.roster.runtime.database), rig.clock.seconds()

    async def record(days_ago, grant, tool, kind, text):
        at = format_time(now - days_ago * 86400)
        await table.record(
            agent.person.did, [ActivityRow(at, grant, tool, "ok", None, text, kind=kind)]
        )
        return at[:10]

    await record(31, "one", "post", "posts", "too old to chart")
    day = await record(3, "two", "reply", "posts", "left\u202eright")
    for number in range(activity.PAGE):
        await record(1, "one", "like", "likes", f"like {number}")
    console = await sign_in(rig)

    async def texts(query):
        return re.findall("<blockquote>(.*?)<", (await console.get(f"accounts/agent?{query}")).text)

    page = (await console.get("accounts/agent")).text
    assert 'aria-label="31 actions in 30 days: 1 post, 30 likes.' in page
    older = re.search(r'\?(before=\d+)#activity">Older', page)[1]
    assert await texts(older) == ["left\\u202eright", "too old to chart"]
    for query in ("grant=two", "tool=+Reply", f"day={day}"):
        assert await texts(query) == ["left\\u202eright"]
    assert await texts(f"day={day}&grant=one") == []


async def test_bad_input_is_named_and_loses_nothing(rig):
    await rig.agent()
    console = await sign_in(rig)

    for page, cause in {
        "accounts/nobody": "No account is named",
        "accounts/agent?day=yesterday": "The day must be",
        "accounts/agent?day=9999-12-31": "The day must be",
        f"accounts/agent?before={'9' * 30}": "before must be a whole number",
        "accounts/agent/undo?since=noon": "The time must be",
        "accounts/agent/revoke?id=none": "no such grant",
    }.items():
        answer = await console.get(page)
        assert answer.code == 400 and cause in answer.text, page

    answer = await console.post("accounts/agent/limits", likes="lots", follows="3/day")
    assert "likes must be N/hour" in answer.text and 'value="3/day"' in answer.text
    assert (await rig.daemon.operations.limits("agent"))["limits"] == {}


async def test_saving_limits_keeps_one_that_was_changed_elsewhere(rig):
    await rig.agent()
    console = await sign_in(rig)
    await rig.daemon.operations.limits("agent", changes={"likes": "1/day", "reports": "2/day"})

    form = {"likes": "5/day", "was.likes": "5/day", "was.reports": "2/day", "follows": " 3/Day "}
    await console.post("accounts/agent/limits", **form)

    limits = (await rig.daemon.operations.limits("agent"))["limits"]
    assert limits == {"likes": "1/day", "follows": "3/day"}


@pytest.mark.reference
async def test_other_accounts_go_by_handle_or_failing_that_by_did(rig, bob):
    agent = await rig.agent()
    await agent.call("follow", actor=bob.did)
    await agent.call("like", uri=bob.mention(agent.person)["uri"])
    console = await sign_in(rig)

    async def shown(page="accounts/agent"):
        found = await console.get(page)
        assert found.code == 200 and f'/profile/{bob.did}"' in found.text
        return [found.text.count(f"<bdi>{each}</bdi>") for each in (f"@{bob.handle}", bob.did)]

    async def stall(exchange):
        rig.clock.skip(60)

    assert await shown() == await shown("accounts/agent/undo?since=2020-01-01T00:00") == [2, 0]
    for fault in (
        stall,
        proxy.answer(400, {"error": "InvalidRequest"}),
        proxy.answer(200, {"profiles": [{"did": bob.did, "handle": "handle.invalid"}]}),
        proxy.answer(
            200, {"profiles": [{"did": bob.did, "handle": "nobody. Pause now"}, {"did": []}]}
        ),
    ):
        rig.proxy.on("getProfiles", fault)
        assert await shown() == [0, 2]
    await rig.daemon.operations.disconnect("agent")
    assert await shown() == [0, 2]


@pytest.mark.parametrize(("attempts", "words"), [(1, "1 try"), (2, "2 tries")])
def test_a_stall_counts_its_tries(attempts, words):
    lane = {"since": "2026-01-31T09:00:00Z", "attempts": attempts, "reason": "No."}

    assert stall_of(lane) == f"stalled since 2026-01-31 09:00 UTC after {words}: No."


async def test_an_undos_plan_shows_an_edit_going_back(rig):
    agent = await rig.agent()
    for name in ("Old", "New"):
        await agent.call("update_profile", display_name=name)
    console = await sign_in(rig)

    async def newest_change(page):
        return re.findall("<q><bdi>(.*?)<", (await console.get(page)).text)[:2]

    assert await newest_change("accounts/agent") == ["Old", "New"]
    assert await newest_change("accounts/agent/undo?since=2020-01-01T00:00") == ["New", "Old"]
