"""The console's listener: it lets a browser in, and checks each request before a page sees it."""

from collections.abc import Awaitable, Callable, Mapping
from typing import Any
from urllib.parse import parse_qsl

from attrs import define
from klein import Klein
from twisted.application.service import Service
from twisted.internet.defer import CancelledError, Deferred, ensureDeferred
from twisted.internet.error import CannotListenError
from twisted.logger import Logger
from twisted.python.failure import Failure
from twisted.web.template import Flattenable, Tag, tags
from werkzeug import exceptions

from at_mcp.admin.console.access import LINK_SECONDS, SESSION_SECONDS, Access, Session
from at_mcp.admin.console.account import account_page
from at_mcp.admin.console.actions import ACTIONS, QUESTIONS
from at_mcp.admin.console.layout import STYLE_SOURCE, Visit, document, render
from at_mcp.admin.console.overview import overview_page
from at_mcp.admin.operations import Operations
from at_mcp.endpoint.addresses import INTERFACE
from at_mcp.endpoint.admission import AdmissionSite
from at_mcp.errors import CallError, SetupError
from at_mcp.protocol.syntax import Json
from at_mcp.util.escaping import defuse

# An undo's form carries its plan, at some ten bytes a step.
_MAX_FORM_BYTES = 2 * 2**20
_HEADERS = {
    "content-type": "text/html; charset=utf-8",
    "content-security-policy": f"default-src 'none'; style-src {STYLE_SOURCE}; img-src data:; "
    "form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    "x-frame-options": "DENY",
    "x-content-type-options": "nosniff",
    "cross-origin-opener-policy": "same-origin",
    "cross-origin-resource-policy": "same-origin",
    # The path is a secret. With no-referrer, a browser would send our own forms with Origin: null.
    "referrer-policy": "same-origin",
    "cache-control": "no-store",
}
_SIGNED_OUT = "This browser is not signed in, or its session has ended."
_NEW_LINK = tags.p("For a new link, run ", tags.code("at-mcp console"), ".")


class Console(Service):
    """The service that listens for the console, on any free port, from the first link on."""

    name = "console"

    def __init__(self, reactor: Any, operations: Operations) -> None:
        self._reactor = reactor
        clock = operations.runtime.clock
        self._access = Access(clock)
        resource = _Routes(operations, self._access).app.resource()
        self._site = AdmissionSite(
            resource, clock, _harden, _MAX_FORM_BYTES, "No form here is so large."
        )
        self._port: Any = None

    def link(self) -> Json:
        if self._port is None:
            try:
                self._port = self._reactor.listenTCP(0, self._site, interface=INTERFACE)
            except CannotListenError as error:
                raise SetupError(f"The console cannot listen: {error.socketError}.") from None
        url = f"http://{INTERFACE}:{self._port.getHost().port}/enter/{self._access.invite()}"
        return {"url": url, "expires_in_seconds": LINK_SECONDS}

    def stopService(self) -> Any:
        super().stopService()
        port, self._port = self._port, None
        self._site.hang_up()
        return port and port.stopListening()


def _harden(request: Any) -> None:
    for name, value in _HEADERS.items():
        request.setHeader(name, value)


@define(eq=False, slots=False)
class _Routes:
    """A GET shows a page, and a POST makes a change. All but the link need the session."""

    _operations: Operations
    _access: Access
    app = Klein()
    _log = Logger()

    @app.route("/enter/<code>", methods=["GET"])
    async def _enter(self, request: Any, code: str) -> bytes:
        if request.method == b"HEAD" or request.getHeader("sec-purpose"):
            raise exceptions.Forbidden("A link is not spent on a preview. Open it.")
        if (session := self._access.redeem(code)) is None:
            raise exceptions.Forbidden("This link has been used, or has expired.")
        _set_cookie(request, session, session.cookie, SESSION_SECONDS)
        home = Visit(self._operations, session, {}).url()
        if request.getHeader("sec-fetch-site") != "cross-site":
            return _redirect(request, home)
        # Redirected from another site's page, a browser would hold back a strict cookie.
        request.setHeader("refresh", f"0; url={home}")
        return await _message("Signed in", tags.p(tags.a("Go on to the console", href=home)))

    @app.route("/<path>/", methods=["GET"])
    async def _overview(self, request: Any, path: str) -> bytes:
        return await render(await overview_page(self._visit(request, path)))

    @app.route("/<path>/accounts/<name>", methods=["GET"])
    async def _account(self, request: Any, path: str, name: str) -> bytes:
        return await render(await account_page(self._visit(request, path), name))

    @app.route("/<path>/accounts/<name>/<action>", methods=["GET"])
    async def _ask(self, request: Any, path: str, name: str, action: str) -> bytes:
        visit = self._visit(request, path)
        return await render(await _chosen(QUESTIONS, action)(visit, name))

    @app.route("/<path>/accounts/<name>/<action>", methods=["POST"])
    async def _act(self, request: Any, path: str, name: str, action: str) -> bytes:
        visit = self._visit(request, path)
        outcome = await _to_its_end(_chosen(ACTIONS, action)(visit, name))
        if isinstance(outcome, str):
            visit.session.notice = outcome
            return _redirect(request, visit.url("accounts", name))
        return await render(outcome)

    @app.route("/<path>/leave", methods=["POST"])
    async def _leave(self, request: Any, path: str) -> bytes:
        session = self._visit(request, path).session
        self._access.end(session)
        _set_cookie(request, session, "", 0)
        return await _message("Signed out", _NEW_LINK)

    @app.handle_errors(Exception)
    def _failed(self, request: Any, failure: Failure) -> Deferred[bytes]:
        error, status, heading = failure.value, 400, "That did not work"
        session = self._session(request, request.path.decode("latin-1").strip("/").split("/")[0])
        if isinstance(error, exceptions.Forbidden):
            status, heading, reason = 403, "Not allowed", str(error.description)
        elif session is None:
            status, heading, reason = 403, "Not allowed", _SIGNED_OUT
        elif isinstance(error, exceptions.HTTPException):
            status, heading, reason = 404, "Not found", "The console has no such page."
        elif isinstance(error, SetupError | CallError | CancelledError):
            reason = str(error)
        else:
            self._log.failure("A console page failed unexpectedly.", failure)
            status, reason = 500, "The daemon failed unexpectedly; its log says why."
        request.setResponseCode(status)
        why = tags.p(defuse(reason), role="alert")
        if session is None:
            return ensureDeferred(_message(heading, why, _NEW_LINK))
        visit = Visit(self._operations, session, {})
        back = tags.p(tags.a("Back to the accounts", href=visit.url()))
        return ensureDeferred(render(visit.page(heading, tags.h1(heading), why, back)))

    def _session(self, request: Any, path: str) -> Session | None:
        if (session := self._access.at(path)) is None:
            return None
        cookie = request.getCookie(session.cookie_name.encode()) or b""
        return session if session.held_by(cookie.decode("latin-1")) else None

    def _visit(self, request: Any, path: str) -> Visit:
        if (session := self._session(request, path)) is None:
            raise exceptions.Forbidden(_SIGNED_OUT)
        changes = request.method == b"POST"
        encoded = request.content.read() if changes else request.uri.partition(b"?")[2]
        visit = Visit(self._operations, session, dict(parse_qsl(encoded.decode(errors="replace"))))
        if changes and not session.signed(visit.field("token")):
            raise exceptions.Forbidden("This form is not from your session, so nothing was done.")
        return visit


def _chosen(choices: Mapping[str, Callable[..., Any]], name: str) -> Callable[..., Any]:
    if name not in choices:
        raise exceptions.NotFound()
    return choices[name]


def _to_its_end(change: Any) -> Awaitable[Any]:
    """Klein cancels a route whose browser leaves. A change that has begun must go on."""
    outcome: Deferred[Any] = Deferred()
    ensureDeferred(change).addBoth(
        lambda result: None if outcome.called else outcome.callback(result)
    )
    return outcome


def _set_cookie(request: Any, session: Session, value: str, seconds: int) -> None:
    request.addCookie(
        session.cookie_name,
        value,
        path=f"/{session.path}/",
        max_age=str(seconds),
        httpOnly=True,
        sameSite="strict",
    )


def _redirect(request: Any, url: str) -> bytes:
    request.setResponseCode(303)
    request.setHeader("location", url)
    return b""


async def _message(heading: str, *content: Flattenable) -> bytes:
    return await render(document(heading, Tag("main")(tags.h1(heading), *content, class_="alone")))
