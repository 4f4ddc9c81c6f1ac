"""The fake PDS's chat service: direct conversations, as the sandbox's stand-in has them."""

from collections import defaultdict
from itertools import count

from attrs import define, field

from at_mcp.protocol.syntax import format_time

CHAT_DID = "did:plc:chat"
METHODS = (
    *("listConvos", "getConvo", "getConvoForMembers", "getConvoAvailability"),
    *("getMessages", "sendMessage", "getLog"),
)


class Refused(Exception):
    """Its argument is the error's name."""


def _typed(name, **fields):
    return {"$type": f"chat.bsky.convo.defs#{name}", **fields}


def _page(name, newest_first, limit=50, cursor="~"):
    rest = [each for each in newest_first if each["rev"] < cursor]
    page = rest[: int(limit)]
    return {name: page} | ({"cursor": page[-1]["rev"]} if page != rest else {})


@define
class Conversation:
    id: str
    rev: str
    # For each member's DID, `request` or `accepted`.
    status: dict
    messages: list = field(factory=list)

    def other(self, did):
        [other] = self.status.keys() - {did}
        return other


class Chat:
    """Each of `METHODS` takes the caller's DID and the request's arguments."""

    def __init__(self, pds):
        self.conversations = {}
        self.logs = defaultdict(list)
        # The most entries that `getLog` gives at once.
        self.log_page = 100
        self._pds = pds
        self._serial = count(1)

    def listConvos(self, did, status=None, readState=None, kind="direct", **paging):
        own = [it for it in self.conversations.values() if did in it.status and it.messages]
        views = [self._view(did, it) for it in own if status in (None, it.status[did])]
        views = [it for it in views if kind == "direct" and (it["unreadCount"] or not readState)]
        return _page("convos", sorted(views, key=lambda it: it["rev"], reverse=True), **paging)

    def getConvo(self, did, convoId):
        return {"convo": self._view(did, self._find(did, convoId))}

    def getConvoAvailability(self, did, members):
        other = self._partner(did, members)
        known = self._between(did, other)
        can = {"canChat": self._objection(did, other) is None}
        return can | (self.getConvo(did, known.id) if known else {})

    def getConvoForMembers(self, did, members):
        other = self._partner(did, members)
        if not (known := self._between(did, other)):
            if error := self._objection(did, other):
                raise Refused(error)
            known = Conversation(self._tick(), self._tick(), {did: "accepted", other: "request"})
            self.conversations[known.id] = known
        return self.getConvo(did, known.id)

    def getMessages(self, did, convoId, **paging):
        page = _page("messages", self._find(did, convoId).messages[::-1], **paging)
        senders = dict.fromkeys(each["sender"]["did"] for each in page["messages"])
        return page | {"relatedProfiles": [self._profile(each) for each in senders]}

    def sendMessage(self, did, convoId, message):
        """A shared post is not modelled."""
        conversation = self._find(did, convoId)
        other = conversation.other(did)
        if error := self._objection(did, other):
            raise Refused(error)
        content = {name: message[name] for name in ("text", "facets") if name in message}
        if "replyTo" in message:
            known = {each["id"]: each for each in conversation.messages}
            if not (target := known.get(message["replyTo"]["messageId"])):
                raise Refused("ReplyTargetNotFound")
            content["replyTo"] = {name: it for name, it in target.items() if name != "replyTo"}
        if not conversation.messages:
            follows = self._linked(other, "follow", did)
            conversation.status[other] = "accepted" if follows else "request"
            self._log(conversation, [did, other], "logBeginConvo", self._tick())
        if conversation.status[did] == "request":
            conversation.status[did] = "accepted"
            self._log(conversation, [did], "logAcceptConvo", self._tick())
        content |= {"sender": {"did": did}, "sentAt": format_time(self._pds.seconds())}
        view = _typed("messageView", id=self._tick(), rev=self._tick(), reactions=[], **content)
        conversation.messages.append(view)
        fields = {"message": view, "relatedProfiles": [self._profile(did)]}
        self._log(conversation, [did, other], "logCreateMessage", view["rev"], **fields)
        return view

    def getLog(self, did, cursor=None):
        if cursor is None:
            return {"logs": [], "cursor": self._tick()}
        logs = [each for each in self.logs[did] if each["rev"] > cursor][: self.log_page]
        return {"logs": logs, "cursor": logs[-1]["rev"] if logs else cursor}

    def _tick(self):
        return f"3m{next(self._serial):011o}".translate(str.maketrans("01234567", "abcdefgh"))

    def _log(self, conversation, dids, name, rev, **fields):
        conversation.rev = rev
        for did in dids:
            self.logs[did].append(_typed(name, rev=rev, convoId=conversation.id, **fields))

    def _find(self, did, name):
        if name not in self.conversations or did not in self.conversations[name].status:
            raise Refused("InvalidConvo")
        return self.conversations[name]

    def _partner(self, did, members):
        if len(others := {*members} - {did}) != 1:
            raise Refused("InvalidRequest")
        return others.pop()

    def _between(self, *dids):
        return next((it for it in self.conversations.values() if it.status.keys() == {*dids}), None)

    def _linked(self, did, kind, subject):
        prefix = f"at://{did}/app.bsky.graph.{kind}/"
        records = (it["value"] for uri, it in self._pds.records.items() if uri.startswith(prefix))
        return any(each["subject"] == subject for each in records)

    def _objection(self, did, other):
        home, known = self._pds.homes.get(other), self._between(did, other)
        if home is None or home.status != "active":
            return (
                "AccountSuspended" if home and home.status == "takendown" else "RecipientNotFound"
            )
        if self._linked(other, "block", did):
            return "BlockedActor"
        if self._linked(did, "block", other):
            return "BlockedSubject"
        if known and known.messages and known.status[other] == "accepted":
            return None
        declared = self._pds.records.get(f"at://{other}/chat.bsky.actor.declaration/self")
        allowed = declared["value"]["allowIncoming"] if declared else "following"
        if allowed == "none":
            return "MessagesDisabled"
        welcome = allowed == "all" or self._linked(other, "follow", did)
        return None if welcome else "NotFollowedBySender"

    def _profile(self, did):
        return {"did": did, "handle": self._pds.homes[did].handle}

    def _view(self, did, conversation):
        # Only answering marks anything read.
        senders = [each["sender"]["did"] for each in conversation.messages[::-1]]
        return _typed(
            "convoView",
            id=conversation.id,
            rev=conversation.rev,
            members=[self._profile(each) for each in (did, conversation.other(did))],
            muted=False,
            status=conversation.status[did],
            unreadCount=[*senders, did].index(did),
            kind=_typed("directConvo"),
            **({"lastMessage": conversation.messages[-1]} if senders else {}),
        )
