"""Editing the profile, the pin and the status."""

import pytest
from PIL import Image

from at_mcp.errors import CallError
from at_mcp.tools.profiles.records import https_url, link_url
from support.pictures import as_data
from support.proxy import Hold
from support.repository import checked

PROFILE = "app.bsky.actor.profile"


def picture(colour):
    return as_data(Image.new("RGB", (8, 8), colour))


def stored(person):
    [record] = checked(person, "actor.profile")
    return record["value"]


def put(person, **fields):
    record = {"$type": PROFILE, **fields}
    person.procedure(
        "com.atproto.repo.putRecord",
        repo=person.did,
        collection=PROFILE,
        rkey="self",
        record=record,
    )
    return record


def shown(person):
    person.network.settle()
    return person.query("app.bsky.actor.getProfile", actor=person.did)


async def test_an_update_keeps_what_it_does_not_name_and_says_how_to_undo(rig, agent):
    me = agent.person
    original = put(me, displayName="Old", description="Gone soon", futureField={"a": [1]})
    wanted = {"display_name": "New", "description": "", "website": "Example.com", "labels": ["bot"]}

    edit = await agent.call("update_profile", pronouns="it", **wanted)

    view = shown(me)
    assert (view["displayName"], view["website"]) == ("New", "https://Example.com")
    assert [label["val"] for label in view["labels"]] == ["bot"]
    assert "description" not in stored(me) and stored(me)["futureField"] == {"a": [1]}
    assert edit["changed"] == ["display_name", "description", "pronouns", "website", "labels"]
    assert (await agent.call("update_profile", **wanted))["unchanged"]
    assert len(rig.proxy.seen("putRecord")) == 1

    await agent.call("update_profile", **edit["previous"])
    assert stored(me) == original

    pictures = {"avatar": picture("red"), "banner": picture("blue")}
    edit = await agent.call("update_profile", **pictures)
    assert "To undo" not in edit["note"] and "naming it in remove" in edit["note"]
    assert all(edit["now"][f"{name}_cid"] in shown(me)[name] for name in pictures)
    assert (await agent.call("update_profile", **pictures))["unchanged"]

    made = await agent.call("create_list", name="Tea", purpose="curate", avatar=picture("red"))
    swap = await agent.call("update_list", uri=made["uri"], avatar=picture("blue"))
    [record] = checked(me, "graph.list")
    assert swap["previous"] == {"avatar_cid": edit["now"]["avatar_cid"]}
    assert record["value"]["avatar"] == stored(me)["banner"]


async def test_labels_are_tidied_and_the_loss_of_the_one_for_privacy_is_told(agent):
    for links in {}, {"links": []}:
        hidden = await agent.call("update_profile", labels=["!no-unauthenticated"], **links)
        edit = await agent.call("update_profile", labels=[" Bot\n", ""], **links)

        assert stored(agent.person)["labels"]["values"] == [{"val": "bot"}]
        assert "logged-out" in edit["note"] and "logged-out" not in hidden["note"]


async def test_links_keep_their_records_and_change_in_one_commit(rig, agent):
    me = agent.person
    put(me, futureField={"$bytes": "AAECAw"})
    home, blog, shop = ({"url": f"https://{name}.example"} for name in ("home", "blog", "shop"))
    await agent.call("update_profile", links=[home, blog | {"title": "Blog"}, shop])
    first = checked(me, "actor.link")

    wanted = [blog | {"title": "Notes"}, {"url": "https://new.example"}, home]
    edit = await agent.call("update_profile", links=wanted)

    kept, retitled, new = checked(me, "actor.link")
    assert kept == first[0] and retitled["uri"] == first[1]["uri"]
    assert stored(me)["links"] == [
        {"uri": each["uri"], "cid": each["cid"]} for each in (retitled, new, kept)
    ]
    assert edit["cid"] == checked(me, "actor.profile")[0]["cid"]
    assert edit["now"] == {"links": wanted}
    assert edit["previous"] == {"links": [home, blog | {"title": "Blog"}, shop]}
    assert (await agent.call("update_profile", links=wanted))["unchanged"]
    assert len(rig.proxy.seen("applyWrites")) == 2

    post = me.post("not a link")
    put(me, links=[*stored(me)["links"], post])
    await agent.call("update_profile", links=[])
    assert "links" not in stored(me) and not checked(me, "actor.link")
    assert me.texts() == ["not a link"]


async def test_a_profile_written_meanwhile_is_not_overwritten(rig, agent):
    me, post = agent.person, agent.person.post("hello")
    races = [
        ("putRecord", "update_profile", {"display_name": "where there was no record"}),
        ("putRecord", "pin_post", {"uri": post["uri"]}),
        ("applyWrites", "update_profile", {"links": [{"url": "https://home.example"}]}),
    ]
    for n, (method, tool, arguments) in enumerate(races):
        hold = rig.proxy.on(method, Hold())
        attempt = agent.attempt(tool, **arguments)
        await hold.arrived
        theirs = put(me, displayName=f"From the app {n}")
        await hold.release()

        assert (await attempt)["code"] == "changed_meanwhile"
        assert stored(me) == theirs and not checked(me, "actor.link")


async def test_a_pin_replaces_the_last_and_leaves_the_rest(agent, bob):
    me = agent.person
    first, second, gone = map(me.post, "abc")
    me.delete(gone["uri"])
    assert (await agent.call("unpin_post"))["unchanged"] and not me.records(PROFILE)
    original = put(me, displayName="Me")

    await agent.call("pin_post", uri=first["uri"].replace(me.did, me.handle))
    assert shown(me)["pinnedPost"] == first
    assert (await agent.call("pin_post", uri=first["uri"]))["unchanged"]
    assert (await agent.call("pin_post", uri=second["uri"]))["replaced_uri"] == first["uri"]
    await agent.refused("not_found", "pin_post", uri=gone["uri"])
    await agent.refused("invalid_arguments", "pin_post", uri=bob.post("theirs")["uri"])

    assert (await agent.call("unpin_post"))["uri"] == second["uri"]
    assert stored(me) == original


async def test_a_status_is_set_cleared_and_set_again_from_its_receipt(agent):
    me = agent.person
    await agent.call("set_status", kind="live", url="https://live.example/me", title="Tea")
    [record] = checked(me, "actor.status")
    status = shown(me)["status"]
    assert status["isActive"] and status["embed"]["external"]["title"] == "Tea"

    cleared = await agent.call("set_status", kind="clear")
    assert "status" not in shown(me)
    assert (await agent.call("set_status", kind="clear"))["unchanged"]

    await agent.call("set_status", **cleared["previous"])
    assert checked(me, "actor.status")[0]["value"]["embed"] == record["value"]["embed"]


async def test_a_status_says_what_it_replaced_and_whether_the_app_shows_its_host(agent):
    shown = await agent.call("set_status", kind="live", url="www.Twitch.tv/tea")
    assert (shown["status"], shown["replaced"], shown["warning"]) == ("live", None, None)
    unshown = await agent.call("set_status", kind="live", url="https://nottwitch.tv/tea")
    assert unshown["replaced"] == shown["now"] and "may not show" in unshown["warning"]
    cleared = await agent.call("set_status", kind="clear")
    assert (cleared["status"], cleared["warning"]) == ("clear", None)
    assert cleared["replaced"] == unshown["now"]


async def test_pins_name_their_post(agent):
    uri = agent.person.post("hello")["uri"]
    assert (await agent.call("pin_post", uri=uri))["subject_uri"] == uri
    assert (await agent.call("unpin_post"))["replaced_uri"] == uri
    assert (await agent.call("unpin_post"))["replaced_uri"] is None


async def test_blanks_that_remove_are_told_and_other_fillers_change_nothing(agent):
    me, link = agent.person, {"url": "https://home.example", "title": "Home"}
    made = await agent.call(
        "update_profile",
        displayName="Tea",
        website="tea.example",
        labels=["bot"],
        links=[{"url": "home.example"}, link],
    )
    assert made["now"]["links"] == [link] and len(checked(me, "actor.link")) == 1
    assert made["warning"] is None
    original = stored(me)

    fillers = {"links": [{"url": ""}], "avatar": {"data": "", "path": "null"}, "labels": [None]}
    assert (await agent.call("update_profile", pronouns="", website="null", **fillers))["unchanged"]

    blanks = {"display_name": "", "pronouns": "", "website": "", "labels": [""]}
    edit = await agent.call("update_profile", description="Bio", mood="calm", **blanks)
    assert "gone: display_name, website, labels. To restore" in edit["warning"]
    assert edit["warning"].endswith('"mood".')
    await agent.call("update_profile", **edit["previous"])
    assert stored(me) == original


async def test_bad_arguments_are_named_before_anything_is_sent(rig, agent):
    rig.proxy.clear()
    for tool, argument, arguments in [
        ("update_profile", "arguments", {"dispaly_name": "misspelt"}),
        ("update_profile", "display_name", {"display_name": "x" * 65}),
        ("update_profile", "website", {"website": "http://example.com"}),
        ("update_profile", "links[0].url", {"links": [{"url": "https://bit.ly/x"}]}),
        ("update_profile", "links[0].title", {"links": [{"url": "a.example", "title": "x" * 41}]}),
        ("update_profile", "labels", {"labels": list("abcdefghijk")}),
        ("update_profile", "banner.data", {"avatar": picture("red"), "banner": {"data": "?"}}),
        ("set_status", "url", {"kind": "live"}),
        ("set_status", "duration_minutes", {"kind": "live", "url": "a.b", "duration_minutes": 4}),
    ]:
        assert (await agent.attempt(tool, **arguments))["argument"] == argument
    assert not rig.proxy.seen()


async def test_on_delve_only_labels_go_to_the_shared_profile(rig):
    rig.describe_network(namespace="town.delve")
    # Without the renaming, the PDS keeps the two namespaces apart.
    rig.proxy.namespace = None
    agent = await rig.agent()
    me = agent.person
    shared = put(me, displayName="Shared", description="Everywhere")

    await agent.call("update_profile", display_name="In town")
    assert stored(me) == shared
    edit = await agent.call("update_profile", pronouns="it", labels=["bot"])

    [town] = (each["value"] for each in me.records("town.delve.actor.profile"))
    assert town.keys() == {"$type", "createdAt", "displayName", "description", "pronouns"}
    assert (town["displayName"], town["description"]) == ("In town", "Everywhere")
    assert stored(me) == shared | {"labels": stored(me)["labels"]}
    assert stored(me)["labels"]["values"] == [{"val": "bot"}]
    assert edit["previous"] == {"pronouns": "", "labels": []}
    await agent.refused("not_served", "update_profile", links=[{"url": "https://home.example"}])


@pytest.mark.parametrize(
    "given, url",
    [
        (" example.com:8443/a?b ", "https://example.com:8443/a?b"),
        ("HTTPS://rabbit.ly/Path", "https://rabbit.ly/Path"),
    ],
)
def test_an_address_is_read_as_people_type_it(given, url):
    assert link_url("url", given) == url


@pytest.mark.parametrize(
    "given",
    [
        "javascript:alert(1)",
        "me@example.com",
        "my site",
        "https://",
        "https://[",
        "a.b/\nc",
        "none",
    ],
)
def test_what_is_no_web_address_is_refused(given):
    with pytest.raises(CallError, match="url must be an https"):
        https_url("url", given)


async def test_an_avatar_or_banner_is_removed_only_by_name(agent):
    await agent.call("update_profile", avatar=picture("red"), banner=picture("blue"))
    await agent.call("update_profile", display_name="Tea", avatar="", banner={}, remove=[])
    assert {"avatar", "banner"} <= stored(agent.person).keys()
    for wrong in ({"remove": []}, {"remove": ["avatar"], "avatar": picture("red")}):
        await agent.refused("invalid_arguments", "update_profile", **wrong)
    wish = await agent.refused("invalid_arguments", "update_profile", remove_avatar=True)
    assert "use remove" in wish.text

    edit = await agent.call("update_profile", remove=["avatar"])

    assert edit["changed"] == ["avatar_cid"] and "only its file" in edit["note"]
    assert stored(agent.person).keys() & {"avatar", "banner"} == {"banner"}
    assert (await agent.call("update_profile", remove=["avatar"]))["unchanged"]
    await agent.call("update_profile", remove=["banner"], links=[])
    assert "banner" not in stored(agent.person) and stored(agent.person)["displayName"] == "Tea"
