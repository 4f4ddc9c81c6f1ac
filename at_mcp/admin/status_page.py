"""The control listener and its status page: read-only, from local state, and with no secret."""

from importlib.resources import files
from typing import Any

from attrs import define
from klein import Klein
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4
from twisted.internet.threads import deferToThread
from twisted.python.failure import Failure
from twisted.web.template import Tag, flattenString, tags
from werkzeug.exceptions import MethodNotAllowed, NotFound

from at_mcp import __version__
from at_mcp.admin.metrics import Metrics
from at_mcp.admin.operations import Operations
from at_mcp.admin.trouble import MOST_NAMED
from at_mcp.admin.wording import events_of, moment, stall_of, state_of, stream_of
from at_mcp.endpoint.addresses import descriptor
from at_mcp.endpoint.admission import AdmissionSite, Refusal
from at_mcp.errors import SetupError
from at_mcp.protocol.links import record_link
from at_mcp.protocol.network import Network
from at_mcp.protocol.syntax import Json
from at_mcp.store.activity import Activity, ActivityRow
from at_mcp.store.database import StateUnavailable
from at_mcp.util.deferreds import gather
from at_mcp.util.escaping import defuse, json_line

MOST_SHOWN = 100
_RECENT_POSTS = 3
_MAX_BODY_BYTES = 4096
STYLESHEET = files(__package__).joinpath("status.css").read_bytes()
_REFRESH_SECONDS = 15


@define(eq=False, slots=False)
class ControlEndpoint:
    """The control port's routes. They take no grant, so they change nothing and show no secret."""

    _operations: Operations
    _metrics: Metrics
    _mcp_url: str
    _app = Klein()

    def site(self) -> AdmissionSite:
        clock, too_large = self._operations.runtime.clock, "No request here takes a body."
        return AdmissionSite(self._app.resource(), clock, _harden, _MAX_BODY_BYTES, too_large)

    @_app.route("/identities", methods=["GET"])
    async def _identities(self, request: Any) -> bytes:
        try:
            accounts = await self._operations.configured()
        except SetupError as error:
            problem = "The accounts file cannot be read."
            raise Refusal(503, "configuration_unreadable", problem, reason=str(error)) from None
        runtimes = {
            (each.name, each.did): {
                "running": bool(each.running),
                "ready": each.ready,
                "disconnected": each.disconnected,
            }
            for each in await self._operations.roster.all()
        }
        identities = (
            {
                **account.described(),
                "descriptor": descriptor(account, self._mcp_url),
                "runtime": runtimes.get((account.id, account.did)),
            }
            for account in accounts
        )
        listed: bytes = await deferToThread(b",".join, (json_line(i).encode() for i in identities))
        request.setHeader("content-type", "application/json")
        return b'{"identities":[%b]}' % listed

    @_app.route("/health", methods=["GET"])
    async def _health(self, request: Any) -> bytes:
        """200 while the daemon can use its state. One account's trouble is not the daemon's."""
        rows = await self._operations.rows()
        ready = sum(row["ready"] for row in rows)
        return _json(request, {"ok": True, "accounts": len(rows), "ready": ready})

    @_app.route("/ready", methods=["GET"])
    async def _ready(self, request: Any) -> bytes:
        """503 while any account is in trouble."""
        rows = await self._operations.rows()
        troubled = [{"id": row["id"], **row["trouble"]} for row in rows if row["trouble"]]
        request.setResponseCode(503 if troubled else 200)
        counts = {"accounts": len(rows), "in_trouble": len(troubled)}
        return _json(request, {"ok": not troubled, **counts, "trouble": troubled[:MOST_NAMED]})

    @_app.route("/metrics", methods=["GET"])
    async def _measurements(self, request: Any) -> bytes:
        batches = await self._operations.row_batches()
        text = await self._metrics.render(batches, self._operations.inbound.stream_status())
        request.setHeader("content-type", CONTENT_TYPE_PLAIN_0_0_4)
        return text

    @_app.route("/", methods=["GET"])
    async def _page(self, request: Any) -> bytes:
        runtime, rows = self._operations.runtime, await self._operations.rows()
        activity = Activity(runtime.database)
        shown = rows
        if len(rows) > MOST_SHOWN:
            shown = sorted(rows, key=lambda row: not row["trouble"])[:MOST_SHOWN]
        posts = await gather(activity.public_posts(row["did"], _RECENT_POSTS) for row in shown)
        cards = [_account(runtime.network, *each) for each in zip(shown, posts, strict=True)]
        page = status_page(runtime.network, rows, cards, self._operations.inbound.stream_status())
        request.setHeader("content-type", "text/html; charset=utf-8")
        return b"<!DOCTYPE html>" + await flattenString(None, page)

    @_app.route("/status.css", methods=["GET"])
    def _stylesheet(self, request: Any) -> bytes:
        request.setHeader("content-type", "text/css; charset=utf-8")
        return STYLESHEET

    @_app.handle_errors(Refusal, NotFound, MethodNotAllowed, StateUnavailable)
    def _refused(self, request: Any, failure: Failure) -> bytes:
        refusal = Refusal(404, "not_found", "GET /, /identities, /health, /ready or /metrics.")
        if isinstance(failure.value, StateUnavailable):
            refusal = Refusal(503, "state_unavailable", failure.value.reason, ok=False)
        return (failure.value if isinstance(failure.value, Refusal) else refusal).render(request)


def _harden(request: Any) -> None:
    policy = "default-src 'none'; style-src 'self'; frame-ancestors 'none'"
    request.setHeader("content-security-policy", policy)
    request.setHeader("x-content-type-options", "nosniff")
    request.setHeader("cache-control", "no-store")


def _json(request: Any, value: object) -> bytes:
    request.setHeader("content-type", "application/json")
    return json_line(value).encode()


def status_page(network: Network, rows: list[Json], cards: list[Tag], stream: Json | None) -> Tag:
    ready, more = sum(row["ready"] for row in rows), len(rows) - len(cards)
    troubled = sum(bool(row["trouble"]) for row in rows)
    counts = f"{ready} of {len(rows)} accounts ready"
    if more and troubled:
        counts += f" · {troubled} in trouble"
    rest = [f"And {more:,} more. Those in trouble come first; ", tags.code("at-mcp status")]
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
                f"{network.label} · {counts} · version {__version__}",
                f" · Jetstream {defuse(stream_of(stream))}" if stream else "",
                class_="faint",
            ),
            cards or tags.section("No accounts yet. Add one with ", tags.code("at-mcp add"), "."),
            tags.section(rest, " lists all.", class_="faint") if more else "",
        ),
        lang="en",
    )


def _account(network: Network, row: Json, posts: list[ActivityRow]) -> Tag:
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


def _post(network: Network, post: ActivityRow) -> Tag:
    when = tags.time(moment(post.at))
    if link := record_link(network, post.subject or ""):
        when = tags.time(tags.a(moment(post.at), href=link, rel="noreferrer"))
    return tags.li(tags.p(defuse(post.text or "")), when)
