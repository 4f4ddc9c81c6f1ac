"""The account's own profile, the post pinned to it, and its live status."""

from collections.abc import Callable
from typing import Annotated, Literal
from urllib.parse import urlsplit

from attrs import asdict, evolve, frozen

from at_mcp.accounts.call import Call, not_served
from at_mcp.accounts.repository import Edit, Repository
from at_mcp.accounts.writing import WriteCall
from at_mcp.errors import invalid
from at_mcp.protocol.network import Network
from at_mcp.protocol.records import Record, Write, check_length, new_record, revised
from at_mcp.protocol.syntax import Json
from at_mcp.social.fields import entries
from at_mcp.toolkit.argument_types import NoArguments, PostUri, arg
from at_mcp.toolkit.declaration import Tool
from at_mcp.toolkit.receipts import EditReceipt, RecordReceipt, edit_receipt
from at_mcp.tools.profiles.records import (
    PICTURES,
    TEXTS,
    https_url,
    labels_of,
    link_arguments,
    link_url,
    profile_arguments,
    relink,
    status_arguments,
    status_card,
    with_labels,
)
from at_mcp.tools.shared.editing import Clearable, existing, is_own, require_own, uploaded
from at_mcp.tools.shared.pictures import Picture
from at_mcp.util.deferreds import gather

_LINK = "actor.link"
_MAX_LABELS = 10
_DEFAULT_STATUS_MINUTES = 60


@frozen(kw_only=True)
class LinkInput:
    url: str
    title: str | None = None


@frozen(kw_only=True)
class UpdateProfileArguments:
    display_name: Clearable = None
    description: Clearable = None
    avatar: Picture | None = None
    banner: Picture | None = None
    remove: list[Literal["avatar", "banner"]] | None = None
    pronouns: Clearable = None
    website: Clearable = None
    links: Annotated[list[LinkInput] | None, arg("Replaces them all.", maximum=10, needs=_LINK)] = (
        None
    )
    labels: Annotated[
        list[str] | None, arg("Replaces all self-labels, such as bot.", clears=True)
    ] = None

    def __attrs_post_init__(self) -> None:
        given = asdict(self, recurse=False) | {"remove": self.remove or None}
        if all(value is None for value in given.values()):
            raise invalid("arguments", "must include something to change")
        for picture in self.remove or ():
            if given[picture]:
                raise invalid("remove", f"names the {picture}, which is also given a new picture")
        texts = self.texts()
        for argument, (field, graphemes, size) in TEXTS.items():
            check_length(argument, texts.get(field), graphemes, size)
        self.titled_links()
        if len(self.labels or ()) > _MAX_LABELS:
            raise invalid("labels", f"must have at most {_MAX_LABELS} entries")
        for n, label in enumerate(self.labels or ()):
            if len(label.split()) > 1:
                raise invalid(f"labels[{n}]", "must be one word")
            check_length(f"labels[{n}]", label.lower(), bytes=128)

    def texts(self) -> dict[str, str]:
        """Those given, by the record's names for them."""
        texts = {
            field: text.strip()
            for argument, (field, _, _) in TEXTS.items()
            if (text := getattr(self, argument)) is not None
        }
        if texts.get("website"):
            texts["website"] = https_url("website", texts["website"])
        return texts

    def label_values(self) -> list[str] | None:
        """An app knows a label only in lower case."""
        return self.labels and " ".join(self.labels).lower().split()

    def titled_links(self) -> list[tuple[str, str]]:
        """Each address once, in its first place, with the first title that it was given."""
        titles: dict[str, str] = {}
        for n, link in enumerate(self.links or ()):
            url, title = link_url(f"links[{n}].url", link.url), (link.title or "").strip()
            check_length(f"links[{n}].title", title, 40, 320)
            titles[url] = titles.get(url) or title
        return list(titles.items())


@frozen(kw_only=True)
class PinArguments:
    uri: PostUri


@frozen(kw_only=True)
class PinReceipt(RecordReceipt):
    """The receipt for pinning a post. `uri`, `cid` and `subject_uri` are the post's."""

    subject_uri: str
    replaced_uri: str | None


@frozen(kw_only=True)
class UnpinReceipt(RecordReceipt):
    """The receipt for unpinning. `uri` and `replaced_uri` are the post that was pinned."""

    replaced_uri: str | None


@Tool.write(core=True, prepares=True)
async def update_profile(call: WriteCall, arguments: UpdateProfileArguments) -> EditReceipt:
    """Change your profile. What you leave out is kept; an empty text or list removes it."""
    if arguments.links and not call.network.serves(_LINK):
        raise not_served(call.network, _LINK, "Leave links out.")
    fields = arguments.texts() | await uploaded(
        call, avatar=arguments.avatar, banner=arguments.banner
    )
    fields |= dict.fromkeys(arguments.remove or (), "")
    labelled_apart = arguments.labels is not None and _labelled_uri(call) != _profile_uri(call)
    if arguments.links is not None or labelled_apart:
        return await _update_together(call, arguments, fields)

    blank, labels = await _first_profile(call), arguments.label_values()
    edit = await _edit_profile(call, blank, lambda old: with_labels(revised(old, **fields), labels))
    before, after = (each.value if each else blank for each in (edit.before, edit.after))
    return _updated(edit.after, edit.unchanged, *map(profile_arguments, (before, after)))


@Tool.write()
async def pin_post(call: WriteCall, arguments: PinArguments) -> PinReceipt:
    """Pin one of your own posts to the top of your profile, in place of any other."""
    require_own(call, "uri", arguments.uri)
    post = await existing(call, arguments.uri, "post")
    edit, was = await _pin(call, post.reference)
    replaced = None if was == post.uri else was
    undo = "To undo, call pin_post with replaced_uri." if replaced else "To undo, call unpin_post."
    return PinReceipt(
        action="pin_post",
        unchanged=edit.unchanged,
        uri=post.uri,
        cid=post.cid,
        subject_uri=post.uri,
        replaced_uri=replaced,
        note=None if edit.unchanged else undo,
    )


@Tool.manage()
async def unpin_post(call: WriteCall, arguments: NoArguments) -> UnpinReceipt:
    """Take the pinned post off the top of your profile. The post itself stays."""
    edit, was = await _pin(call, {})
    note = "To undo, call pin_post with this uri." if was else None
    return UnpinReceipt(
        action="unpin_post", unchanged=edit.unchanged, uri=was, replaced_uri=was, note=note
    )


async def _pin(call: WriteCall, reference: Json) -> tuple[Edit, str | None]:
    """The edit, and the post that was pinned before it."""
    edit = await _edit_profile(
        call, await _first_profile(call), lambda old: revised(old, pinnedPost=reference)
    )
    match edit.before:
        case Record(value={"pinnedPost": {"uri": str(uri)}}):
            return edit, uri
    return edit, None


def _profile_uri(call: Call) -> str:
    return Repository(call).uri(call.network.nsid("actor.profile"), "self")


def _labelled_uri(call: Call) -> str:
    """The profile record that holds the account's own labels."""
    return Repository(call).uri(f"{call.network.graph_namespace}.actor.profile", "self")


async def _first_profile(call: Call) -> Json:
    """
    What an account with no profile record starts from.

    A network that shares another's graph shows that one's profile until it has its own.
    """
    blank = new_record(call.network.nsid("actor.profile"), call.now())
    if _labelled_uri(call) == _profile_uri(call):
        return blank
    shared = await Repository(call).get(_labelled_uri(call))
    shown = [*(field for field, _, _ in TEXTS.values()), *PICTURES]
    return revised(blank, **{each: shared.value.get(each) for each in shown}) if shared else blank


async def _edit_profile(call: WriteCall, blank: Json, change: Callable[[Json], Json]) -> Edit:
    def changed(old: Json | None) -> Json | None:
        new = change(old or blank)
        return None if old is None and new == blank else new

    return await Repository(call).edit(_profile_uri(call), changed)


async def _update_together(
    call: WriteCall, arguments: UpdateProfileArguments, fields: Json
) -> EditReceipt:
    """An update that spans several records is one commit, so none of it can be left behind."""
    repository, link_collection = Repository(call), call.network.nsid(_LINK)
    own, labelled = _profile_uri(call), _labelled_uri(call)
    before: Json = {}
    after: Json = {}
    stored: dict[str, Record] = {}

    async def plan() -> list[Write]:
        found = await gather(map(repository.get, dict.fromkeys([own, labelled])))
        stored.update({record.uri: record for record in found if record})
        old = {
            labelled: new_record(f"{call.network.graph_namespace}.actor.profile", call.now()),
            own: await _first_profile(call),
        } | {uri: record.value for uri, record in stored.items()}
        new, writes = old | {own: revised(old[own], **fields)}, list[Write]()
        new[labelled] = with_labels(new[labelled], arguments.label_values())
        for told, values in (before, old), (after, new):
            told |= profile_arguments(values[own])
            told["labels"] = labels_of(values[labelled])
        if arguments.links is not None:
            shown = await _shown_links(call, old[own])
            links, writes = relink(
                shown,
                arguments.titled_links(),
                link_collection,
                call.now(),
                lambda: repository.uri(link_collection),
            )
            new[own] = revised(new[own], links=[link.reference for link in links])
            before["links"], after["links"] = map(link_arguments, (shown, links))
        return writes + [Write(uri, new[uri], uri in stored) for uri in new if new[uri] != old[uri]]

    writes = await repository.transact(plan)
    profile = next((write.record for write in writes if write.uri == own), stored.get(own))
    return _updated(profile, not writes, before, after)


_MEMBERS_ONLY = "!no-unauthenticated"


def _updated(profile: Record | None, unchanged: bool, before: Json, after: Json) -> EditReceipt:
    """The app keeps a privacy setting among the labels, where a caller may not expect one."""
    note = ""
    if _MEMBERS_ONLY in before["labels"] and _MEMBERS_ONLY not in after["labels"]:
        note = f"The label {_MEMBERS_ONLY} is gone, so logged-out visitors now see your account."
    return edit_receipt("update_profile", profile, unchanged, before, after, note)


async def _shown_links(call: Call, profile: Json) -> list[Record]:
    """Only the account's own link records count, since those that are dropped get deleted."""
    named = (each["uri"] for each in entries(profile, "links", "uri"))
    uris = [uri for uri in named if is_own(call, uri, _LINK)]
    return [record for record in await gather(map(Repository(call).get, uris)) if record]


@frozen(kw_only=True)
class StatusArguments:
    kind: Literal["live", "clear"]
    url: Annotated[str | None, arg("The stream; required for live.")] = None
    duration_minutes: Annotated[
        int | None, arg(f"{_DEFAULT_STATUS_MINUTES} if left out.", minimum=5, maximum=240)
    ] = None
    title: str | None = None
    description: str | None = None

    def __attrs_post_init__(self) -> None:
        if self.kind == "live":
            self.card()

    def card(self) -> Json:
        if self.url is None:
            raise invalid("url", "is required when kind is live")
        url = https_url("url", self.url)
        return {"uri": url, "title": self.title or "", "description": self.description or ""}


@frozen(kw_only=True)
class StatusReceipt(EditReceipt):
    """`status` is the kind that is now set. `replaced` is the status before it, if any."""

    status: Literal["live", "clear"]
    replaced: Json | None


@Tool.manage()
async def set_status(call: WriteCall, arguments: StatusArguments) -> StatusReceipt:
    """Show on your profile that you are live at a stream's address, from now on; or clear that."""
    network = call.network
    collection = network.nsid("actor.status")

    def change(old: Json | None) -> Json | None:
        if arguments.kind == "clear":
            return None
        card, old_card = arguments.card(), status_card(old)
        # A thumbnail belongs to its address.
        kept = old_card if old_card.get("uri") == card["uri"] else {}
        return (old or {}) | new_record(
            collection,
            call.now(),
            status=f"{collection}#live",
            embed={"$type": network.nsid("embed.external"), "external": kept | card},
            durationMinutes=arguments.duration_minutes or _DEFAULT_STATUS_MINUTES,
        )

    edit = await Repository(call).edit(Repository(call).uri(collection, "self"), change)
    before, after = (
        status_arguments(each.value if each else None) for each in (edit.before, edit.after)
    )
    receipt = edit_receipt("set_status", edit.after, edit.unchanged, before, after)
    # A status is set whole, so undoing takes all of the old one.
    receipt = evolve(
        receipt, previous=before, now=after, warning=_unshown(network, after.get("url"))
    )
    return StatusReceipt(
        **asdict(receipt, recurse=False),
        status=arguments.kind,
        replaced=before if edit.before else None,
    )


def _unshown(network: Network, url: str | None) -> str | None:
    hosts = network.live_hosts
    host = f".{urlsplit(url or '').hostname}"
    if not (url and hosts) or any(host.endswith(f".{each}") for each in hosts):
        return None
    return (
        "The status is saved, but the app may not show it: it shows an account as live only on "
        f"the hosts that it has approved, such as {', '.join(hosts)}."
    )
