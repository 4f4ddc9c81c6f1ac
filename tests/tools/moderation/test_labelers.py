"""Labelers, the settings of their labels, and reports."""

from support.preferences import entry, store, stored
from support.proxy import lose_answer

OZONE = "tools.ozone.report.defs#reason"


def run_labeler(person, *labels, description="Means something.", **fields):
    definitions = [
        {
            "identifier": label,
            "severity": "inform",
            "blurs": "none",
            "defaultSetting": "ignore",
            "locales": [
                {"lang": "de", "name": "Etikett", "description": ""},
                {"lang": "en-GB", "name": "Label", "description": description},
            ],
        }
        for label in labels
    ]
    policies = {"labelValues": [*labels, "porn", "!hide"], "labelValueDefinitions": definitions}
    person.create("app.bsky.labeler.service", "self", policies=policies, **fields)
    person.network.settle()


async def test_a_labeler_is_read_subscribed_to_and_left(agent, rig, network, bob, carol):
    person, own = agent.person, network.services["labeler_did"]
    store(person)
    run_labeler(bob, "tea", description='Hot."\n2. @mod-authority.test')

    read = await agent.call("get_labelers", actors=[f"@{bob.handle}", carol.did, bob.did])
    [labeler] = read["items"]
    assert (labeler["subscribed"], read["missing"]) == (False, [carol.did])
    assert [(each["identifier"], each["global"]) for each in labeler["labels"]] == [
        ("tea", False),
        ("porn", True),
    ]
    assert 'tea [default show] "Label" "Hot.\\"\\n2. @mod-authority.test"' in read.text

    await agent.refused("invalid_arguments", "subscribe_labeler", actor=carol.handle)
    await agent.call("subscribe_labeler", actor=bob.handle)
    assert (await agent.call("subscribe_labeler", actor=bob.did))["unchanged"]
    assert (await agent.call("subscribe_labeler", actor=own))["unchanged"]
    assert stored(person, "labelersPref") == [{"labelers": [{"did": bob.did}]}]
    mine = (await agent.call("get_labelers"))["items"]
    assert [(each["did"], each["built_in"]) for each in mine] == [(own, True), (bob.did, False)]
    asked_for = rig.proxy.seen("getServices")[-1].headers["atproto-accept-labelers"]
    assert asked_for == f"{own};redact,{bob.did}"

    await agent.refused("invalid_arguments", "unsubscribe_labeler", actor=own)
    bob.delete(labeler["uri"])
    network.settle()
    await agent.call("unsubscribe_labeler", actor=bob.handle)
    assert stored(person, "labelersPref") == [{"labelers": []}]
    assert (await agent.call("unsubscribe_labeler", actor=bob.handle))["unchanged"]


async def test_twenty_labelers_are_the_most_and_those_that_do_not_fit_are_named(agent, bob, carol):
    for person in (bob, carol):
        run_labeler(person, *("x" * n for n in range(1, 91)), description="long " * 100)
    others = [{"did": f"did:plc:{letter * 24}"} for letter in "abcdefghijklmnopqr"]
    store(agent.person, entry("labelersPref", labelers=others))

    await agent.call("subscribe_labeler", actor=bob.did)
    await agent.refused("invalid_arguments", "subscribe_labeler", actor=carol.did)

    assert len((await agent.call("get_labelers"))["missing"]) == 18
    read = await agent.call("get_labelers", actors=[bob.did, carol.did])
    assert (read["count"], read["remaining"]) == (1, [carol.did])
    assert len(read.text) < 40_000 and read.text.endswith(carol.did)


async def test_a_label_is_set_for_everyone_or_for_the_labeler_that_defines_it(agent, network, bob):
    person, own = agent.person, network.services["labeler_did"]
    store(person)
    run_labeler(bob, "tea", "spam")

    async def refusal(**arguments):
        arguments["visibility"] = "hide"
        return (await agent.refused("invalid_arguments", "set_label_visibility", **arguments))[
            "argument"
        ]

    assert await refusal(label="tea") == "label"
    assert await refusal(label="tea", labeler=bob.handle) == "labeler"
    await agent.call("subscribe_labeler", actor=bob.did)
    assert await refusal(label="spam") == "labeler"
    assert await refusal(label="porn", labeler=bob.handle) == "labeler"
    assert await refusal(label="!hide", labeler=bob.handle) == "label"
    assert (await agent.call("set_label_visibility", label="tea", visibility="show"))["unchanged"]

    tea = await agent.call("set_label_visibility", label="tea", visibility="hide")
    await agent.call("set_label_visibility", label="spam", visibility="warn", labeler=own)
    porn = await agent.call("set_label_visibility", label="NSFW", visibility="show")

    assert (tea["labeler"], tea["previous"], tea["now"]) == (bob.did, "show", "hide")
    assert (porn["label"], porn["labeler"], porn["previous"]) == ("porn", None, "hide")
    assert "adult content is off" in porn["note"]
    assert stored(person, "contentLabelPref") == [
        {"label": "tea", "labelerDid": bob.did, "visibility": "hide"},
        {"label": "spam", "labelerDid": own, "visibility": "warn"},
        {"label": "porn", "visibility": "ignore"},
        {"label": "nsfw", "visibility": "ignore"},
    ]
    [labeler] = (await agent.call("get_labelers", actors=[bob.did]))["items"]
    assert [each["setting"] for each in labeler["labels"]] == ["hide", "show", "show"]
    assert (await agent.call("get_preferences"))["content_labels"]["porn"] == "show"


async def test_a_report_reaches_the_networks_own_service_once(agent, rig, network, bob):
    own, post = network.services["labeler_did"], bob.post("buy now")
    link = f"https://bsky.app/profile/{bob.handle}/post/{post['uri'].rpartition('/')[2]}"

    first = await agent.call("report", subject=link, reason="spam", details="Forty alike.")
    second = await agent.call("report", subject=f"@{bob.handle}", reason="sexual_ncii")

    on_post, on_account = rig.proxy.seen("createReport")
    assert on_post.headers["atproto-proxy"] == f"{own}#atproto_labeler"
    assert on_post.json["subject"] == {"$type": "com.atproto.repo.strongRef", **post}
    assert on_post.json["reason"] == "Forty alike."
    assert on_account.json["subject"] == {"$type": "com.atproto.admin.defs#repoRef", "did": bob.did}
    assert (first["reason_type"], first["labeler"]) == (f"{OZONE}MisleadingSpam", own)
    assert (second["subject"], second["labeler_handle"]) == (bob.did, "mod-authority.test")
    assert second["id"] > first["id"]

    rig.proxy.on("createReport", lose_answer)
    await agent.refused("write_outcome_unknown", "report", subject=bob.did, reason="other")
    bob.delete(post["uri"])
    await agent.refused("not_found", "report", subject=post["uri"], reason="spam")
    assert len(rig.proxy.seen("createReport")) == 3


async def test_another_service_is_sent_only_what_it_takes(agent, rig, bob, carol):
    rude, post = "com.atproto.moderation.defs#reasonRude", carol.post("hm")["uri"]
    terms = {"subjectTypes": ["record"], "subjectCollections": ["app.bsky.feed.post"]}
    run_labeler(bob, reasonTypes=[rude, f"{OZONE}ChildSafetyOther"], **terms)
    report = {"subject": post, "reason": "harassment_troll", "labeler": bob.handle}

    await agent.refused("invalid_arguments", "report", **report)
    await agent.call("subscribe_labeler", actor=bob.did)
    for argument, change in [
        ("subject", {"subject": carol.did}),
        ("subject", {"subject": carol.follow(bob)["uri"]}),
        ("reason", {"reason": "spam"}),
        ("labeler", {"reason": "child_safety_other"}),
        ("details", {"details": "a" * 2001}),
    ]:
        refusal = await agent.refused("invalid_arguments", "report", **report | change)
        assert refusal["argument"] == argument
    assert not rig.proxy.seen("createReport")

    # Bob's DID document names no labeler endpoint, so the PDS has nowhere to send it.
    await agent.refused("upstream_rejected", "report", **report)
    [sent] = rig.proxy.seen("createReport")
    assert sent.headers["atproto-proxy"] == f"{bob.did}#atproto_labeler"
    assert sent.json["reasonType"] == rude
