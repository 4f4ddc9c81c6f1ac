"""What the fake PDS and the reference servers must both do. Each test runs on each."""

import re
import time
from base64 import b32decode, b64decode
from hashlib import sha256

import httpx
import pytest
from attrs import evolve

from at_mcp.protocol.records import record_cid
from support.pictures import swatch

NOTES = "com.example.note"
_client = httpx.Client(timeout=60, trust_env=False)


@pytest.fixture(params=["fake", pytest.param("reference", marks=pytest.mark.reference)])
def network(request):
    return request.getfixturevalue(request.param)


def ask(person, method, token=None, *, get=False, **given):
    """The status, and the error's name or else the body. `method` follows `com.atproto.`."""
    token = person.token if token is None else token
    response = _client.request(
        "GET" if get else "POST",
        f"{person.network.url_of('first')}/xrpc/com.atproto.{method}",
        headers={"authorization": f"Bearer {token}"} if token else {},
        **{"params" if get else "json": given or None},
    )
    body = response.json() if response.content else {}
    return response.status_code, body.get("error", body)


def log_in(person, **changes):
    given = {"identifier": person.handle, "password": person.app_password} | changes
    return ask(person, "server.createSession", "", **given)


def note(text):
    return {"$type": NOTES, "text": text}


def on_note(person, method, rkey="a", **given):
    given = {"repo": person.did, "collection": NOTES, "rkey": rkey} | given
    return ask(person, f"repo.{method}", get=method == "getRecord", **given)


def keys(person):
    return [each["uri"].split("/")[-1] for each in person.records(NOTES)]


def test_a_login_names_the_account_and_its_host(network, bob):
    for identifier in (bob.handle, bob.did):
        status, session = log_in(bob, identifier=identifier)
        assert (status, session["did"], session["handle"]) == (200, bob.did, bob.handle)
        assert session["active"] is True
        assert session["didDoc"]["service"][0]["serviceEndpoint"] == network.url_of("first")
    document = _client.get(f"{network.services['plc_url']}/{bob.did}").json()
    assert (document["id"], document["alsoKnownAs"]) == (bob.did, [f"at://{bob.handle}"])
    for wrong in ({"password": "wrong"}, {"identifier": "nobody.test"}):
        assert log_in(bob, **wrong) == (401, "AuthenticationRequired")


def test_each_token_is_good_for_its_own_purpose_until_it_is_revoked(bob):
    _, session = log_in(bob)
    access, refresh = session["accessJwt"], session["refreshJwt"]
    assert ask(bob, "server.getSession", access, get=True)[1]["did"] == bob.did
    assert ask(bob, "server.getSession", "", get=True) == (401, "AuthMissing")
    assert ask(bob, "server.getSession", refresh, get=True) == (400, "InvalidToken")
    assert ask(bob, "server.refreshSession", access) == (400, "InvalidToken")

    assert ask(bob, "server.refreshSession", refresh)[0] == 200
    renewed = ask(bob, "server.refreshSession", refresh)[1]["refreshJwt"]
    assert renewed != refresh and ask(bob, "server.deleteSession", renewed)[0] == 200
    assert ask(bob, "server.refreshSession", renewed) == (400, "ExpiredToken")


def test_a_handle_resolves(bob):
    assert ask(bob, "identity.resolveHandle", get=True, handle=bob.handle)[1] == {"did": bob.did}
    assert ask(bob, "identity.resolveHandle", get=True, handle="no.test") == (400, "HandleNotFound")


def test_a_record_is_made_read_and_deleted_by_its_owner_alone(bob, carol):
    _, made = on_note(bob, "createRecord", record=note("one"))
    assert (made["uri"], made["cid"]) == (f"at://{bob.did}/{NOTES}/a", record_cid(note("one")))
    assert on_note(carol, "getRecord", repo=bob.did)[1]["value"] == note("one")
    assert on_note(carol, "deleteRecord", repo=bob.did) == (401, "AuthenticationRequired")
    assert "commit" in on_note(bob, "deleteRecord")[1]
    assert on_note(bob, "deleteRecord") == (200, {})
    assert on_note(bob, "getRecord") == (400, "RecordNotFound")


def test_a_repeated_key_fails_its_whole_commit(bob):
    def create(*rkeys):
        kind = {"$type": "com.atproto.repo.applyWrites#create", "collection": NOTES}
        writes = [kind | {"rkey": each, "value": note(each)} for each in rkeys]
        return ask(bob, "repo.applyWrites", repo=bob.did, writes=writes)

    assert [each["uri"][-1] for each in create("a", "b")[1]["results"]] == ["a", "b"]
    assert create("c", "a") == (500, "InternalServerError")
    assert on_note(bob, "createRecord", record=note("again")) == (500, "InternalServerError")
    assert keys(bob) == ["a", "b"]


def test_a_swap_needs_the_current_record(bob):
    _, first = on_note(bob, "putRecord", record=note("one"), swapRecord=None)
    _, second = on_note(bob, "putRecord", record=note("two"), swapRecord=first["cid"])
    for stale in (None, first["cid"]):
        assert on_note(bob, "putRecord", record=note("3"), swapRecord=stale) == (400, "InvalidSwap")
    assert on_note(bob, "deleteRecord", swapRecord=first["cid"]) == (400, "InvalidSwap")
    assert on_note(bob, "getRecord")[1]["cid"] == second["cid"]


def test_records_are_paged_from_the_last_key(bob):
    for rkey in "bca":
        on_note(bob, "createRecord", rkey, record=note(rkey))
    given = {"repo": bob.did, "collection": NOTES, "limit": 2}
    first = bob.query("com.atproto.repo.listRecords", **given)
    second = bob.query("com.atproto.repo.listRecords", **given, cursor=first["cursor"])
    assert [each["uri"][-1] for each in first["records"] + second["records"]] == ["c", "b", "a"]


def test_a_blob_is_named_by_its_bytes(bob):
    blob = bob.upload(data := b64decode(swatch()["data"]))
    digest = b32decode(blob["ref"]["$link"][1:].upper() + "======")[4:]
    assert (blob["mimeType"], blob["size"], digest) == (
        "image/png",
        len(data),
        sha256(data).digest(),
    )


def test_a_deactivated_account_logs_in_and_cannot_write(bob):
    bob.deactivate()
    for _, told in (log_in(bob), ask(bob, "sync.getRepoStatus", get=True, did=bob.did)):
        assert (told["active"], told["status"]) == (False, "deactivated")
    assert on_note(bob, "createRecord", record=note("one")) == (401, "AccountDeactivated")
    assert on_note(bob, "getRecord") == (400, "InvalidRequest")
    bob.activate()
    assert on_note(bob, "createRecord", record=note("one"))[0] == 200


def test_a_suspended_account_is_refused(bob):
    _, session = log_in(bob)
    bob.take_down()
    assert log_in(bob) == (401, "AuthenticationRequired")
    assert ask(bob, "server.refreshSession", session["refreshJwt"]) == (401, "AccountTakedown")
    assert on_note(bob, "createRecord", record=note("one")) == (401, "AccountTakedown")
    assert ask(bob, "sync.getRepoStatus", get=True, did=bob.did)[1]["status"] == "takendown"


def test_mentions_are_listed_newest_first_in_pages(network, bob, carol):
    def listed(**given):
        page = carol.query("app.bsky.notification.listNotifications", **given)
        return [each["uri"] for each in page["notifications"]], page.get("cursor")

    made = []
    for _ in range(3):
        made.insert(0, bob.mention(carol)["uri"])
        # Each in a millisecond of its own.
        time.sleep(0.002)
    network.settle()
    first, cursor = listed(limit=2, reasons=["mention"])
    assert (first, listed(limit=2, cursor=cursor)[0]) == (made[:2], made[2:])
    assert listed(reasons=["like"])[0] == []
    [view] = carol.query("app.bsky.feed.getPosts", uris=made[:1])["posts"]
    assert (view["uri"], view["author"]["handle"]) == (made[0], bob.handle)


def chat_refusal(person, method, **given):
    with pytest.raises(AssertionError) as caught:
        person.chat(method, **given)
    return re.search(r'"error": ?"(\w+)"', str(caught.value))[1]


def test_messages_need_the_proxy_and_an_app_password_with_access(bob):
    def logged_in():
        renewed = ask(bob, "server.refreshSession", log_in(bob)[1]["refreshJwt"])[1]
        return evolve(bob, token=renewed["accessJwt"])

    with pytest.raises(AssertionError, match=r"InvalidToken.*Bad token method"):
        logged_in().chat("listConvos")
    bob.permit_messages()
    assert logged_in().chat("listConvos") == {"convos": []}
    with pytest.raises(AssertionError, match="MethodNotImplemented"):
        bob.query("chat.bsky.convo.listConvos")


def test_a_recipient_chooses_who_may_write(bob, carol):
    def refusal():
        assert bob.chat("getConvoAvailability", members=[carol.did]) == {"canChat": False}
        return chat_refusal(bob, "getConvoForMembers", members=[carol.did])

    assert refusal() == "NotFollowedBySender"
    carol.allow_incoming("none").follow(bob)
    assert refusal() == "MessagesDisabled"
    carol.allow_incoming("following")
    assert bob.chat("getConvoAvailability", members=[carol.did]) == {"canChat": True}
    again = {"convoId": bob.message(carol)["convoId"], "message": {"text": "again"}}
    assert carol.chat("listConvos")["convos"][0]["status"] == "accepted"
    carol.block(bob)
    assert chat_refusal(bob, "sendMessage", **again) == "BlockedActor"
    assert chat_refusal(carol, "sendMessage", **again) == "BlockedSubject"
    assert chat_refusal(bob, "getConvo", convoId="none") == "InvalidConvo"


def test_each_sending_makes_a_message_and_enters_both_logs(bob, carol):
    convo = bob.conversation(carol.allow_incoming())
    assert carol.chat("listConvos")["convos"] == []
    before = bob.chat("getConvo", convoId=convo)["convo"]["rev"]
    start = carol.chat("getLog")["cursor"]
    first, second = bob.message(convo), bob.message(convo)
    assert before < first["rev"] < second["rev"] and carol.chat("getLog")["logs"] == []
    [view] = carol.chat("listConvos", status="request", readState="unread")["convos"]
    assert (view["rev"], view["unreadCount"]) == (second["rev"], 2)
    assert {each["handle"] for each in view["members"]} == {bob.handle, carol.handle}

    astray = {"text": "hi", "replyTo": {"messageId": "none"}}
    assert (
        chat_refusal(carol, "sendMessage", convoId=convo, message=astray) == "ReplyTargetNotFound"
    )
    third = carol.message(convo, "hi", replyTo={"messageId": first["id"]})
    assert (third["sender"], third["replyTo"]["id"]) == ({"did": carol.did}, first["id"])
    page = bob.chat("getMessages", convoId=convo, limit=2)
    rest = bob.chat("getMessages", convoId=convo, cursor=page["cursor"])
    ids = [each["id"] for each in (first, second, third)]
    assert [each["id"] for each in page["messages"] + rest["messages"]] == ids[::-1]
    assert "cursor" not in rest and rest["relatedProfiles"][0]["handle"] == bob.handle

    log = carol.chat("getLog", cursor=start)
    assert [each["$type"].split("#log")[1] for each in log["logs"]] == [
        *("BeginConvo", "CreateMessage", "CreateMessage", "AcceptConvo", "CreateMessage")
    ]
    assert [each["message"]["id"] for each in log["logs"] if "message" in each] == ids
    assert carol.chat("getLog", cursor=log["cursor"]) == {"logs": [], "cursor": third["rev"]}
    assert len(bob.chat("getLog", cursor=second["rev"])["logs"]) == 1
