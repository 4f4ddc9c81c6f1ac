"""The status page. It shows nothing that is secret, and no activity that is not public."""

from importlib.resources import files

from twisted.web.template import Tag, tags

from at_mcp import __version__
from at_mcp.endpoint.standing import events_of, moment, stall_of, state_of, stream_of
from at_mcp.links import record_link
from at_mcp.network import Network
from at_mcp.quoting import defuse
from at_mcp.store.activity import Deed
from at_mcp.syntax import Json

STYLESHEET = files(__package__).joinpath("status.css").read_bytes()
_REFRESH_SECONDS = 15


def status_page(
    network: Network, rows: list[Json], posts: list[list[Deed]], stream: Json | None
) -> Tag:
    ready = sum(row["ready"] for row in rows)
    return tags.html(
        tags.head(
            tags.meta(charset="utf-8"),
            tags.meta(name="viewport", content="width=device-width"),
            tags.meta(content=str(_REFRESH_SECONDS))(**{"http-equiv": "refresh"}),
            tags.title(f"at-mcp: {ready} of {len(rows)} ready"),
            tags.link(rel="stylesheet", href="/status.css"),
        ),
        tags.body(
            tags.h1("at-mcp"),
            tags.div(
                f"{network.label} · {ready} of {len(rows)} accounts ready · version {__version__}",
                f" · Jetstream {defuse(stream_of(stream))}" if stream else "",
                class_="faint",
            ),
            [_account(network, row, own) for row, own in zip(rows, posts, strict=True)]
            or tags.section("No accounts yet. Add one with ", tags.code("at-mcp add"), "."),
        ),
        lang="en",
    )


def _account(network: Network, row: Json, posts: list[Deed]) -> Tag:
    quota, lane = row["write_quota"], row["delivery"]
    problem = row["inbound"]["problem"]
    resets = f", resets {moment(quota['resets_at'])}" if quota["resets_at"] else ""
    tone = "good" if row["ready"] else "faint" if row["disconnected"] else "bad"
    return tags.section(
        tags.header(
            tags.h2(row["id"]),
            tags.span(f"@{defuse(row['handle'])}", class_="faint"),
            tags.span(state_of(row), class_=f"state {tone}"),
        ),
        tags.dl(
            tags.dt("DID"),
            tags.dd(tags.code(row["did"])),
            tags.dt("Write quota"),
            tags.dd(
                tags.meter(value=str(quota["used"]), max=str(quota["limit"])),
                f"{quota['used']} of {quota['limit']} used{resets}",
            ),
            tags.dt("Events"),
            tags.dd(events_of(row)),
            [tags.dt("Delivery"), tags.dd(defuse(stall_of(lane)), class_="bad")] if lane else "",
            [tags.dt("Problem"), tags.dd(defuse(problem), class_="bad")] if problem else "",
        ),
        tags.ol([_post(network, post) for post in posts]) if posts else "",
    )


def _post(network: Network, post: Deed) -> Tag:
    when = tags.time(moment(post.at))
    if link := record_link(network, post.subject or ""):
        when = tags.time(tags.a(moment(post.at), href=link, rel="noreferrer"))
    return tags.li(tags.p(defuse(post.text or "")), when)
