"""MCP over HTTP. The grant alone decides which account a request acts as."""

import re
from typing import Any

from attrs import define
from klein import Klein
from mcp_types import jsonrpc
from twisted.internet.defer import Deferred, ensureDeferred
from twisted.logger import Logger
from twisted.python.failure import Failure
from twisted.web.server import Request
from werkzeug.exceptions import MethodNotAllowed, NotFound

from at_mcp.accounts.call import Caller
from at_mcp.accounts.grants import GrantFile, IssuedGrant
from at_mcp.accounts.identity import IdentityService
from at_mcp.accounts.roster import Roster
from at_mcp.accounts.trail import Trail
from at_mcp.endpoint.addresses import DID_HEADERS, LOOPBACK_HOSTS
from at_mcp.endpoint.admission import AdmissionSite, AdmittedRequest, Refusal, header_values
from at_mcp.endpoint.dispatch import (
    MAX_MESSAGE_BYTES,
    TOO_LARGE,
    Dispatcher,
    RpcError,
    decode,
    id_of,
)
from at_mcp.endpoint.revisions import check_revision
from at_mcp.errors import SetupError
from at_mcp.protocol.syntax import is_did
from at_mcp.toolkit.catalogue import OutOfScope
from at_mcp.util import codec

_BEARER = re.compile(r"bearer +([!-~]+)", re.IGNORECASE)


@define(eq=False, slots=False)
class McpEndpoint:
    """The HTTP front: one route, /mcp. A client that hangs up does not cancel its call."""

    _roster: Roster
    _grants: GrantFile
    _dispatcher: Dispatcher
    _app = Klein()
    _log = Logger()

    def site(self, hosts: frozenset[str] = LOOPBACK_HOSTS) -> AdmissionSite:
        return AdmissionSite(
            self._app.resource(),
            self._roster.runtime.clock,
            self._grant,
            MAX_MESSAGE_BYTES,
            TOO_LARGE,
            hosts,
        )

    @_app.route("/mcp", methods=["POST"], strict_slashes=False)
    def _post(self, request: AdmittedRequest) -> Deferred[None]:
        callers: list[Caller] = []

        def hung_up(_: object) -> None:
            for caller in callers:
                caller.leave()

        async def respond() -> None:
            sent = False
            try:
                body = await self._serve(request, callers)
                sent = request.channel is not None and await request.send(body)
            finally:
                for caller in callers:
                    caller.settle(sent)

        # Klein cancels what a route returns when its client leaves. The work must go on.
        response: Deferred[None] = Deferred(hung_up)
        ensureDeferred(respond()).addBoth(
            lambda outcome: None if response.called else response.callback(outcome)
        )
        return response

    @_app.handle_errors(Refusal, NotFound, MethodNotAllowed)
    def _refused(self, request: Any, failure: Failure) -> bytes:
        refusal = Refusal(404, "not_found", "MCP is served at /mcp.")
        if failure.check(MethodNotAllowed):
            request.setHeader("allow", "POST")
            refusal = Refusal(405, "method_not_allowed", "There are no sessions or streams: POST.")
        return (failure.value if isinstance(failure.value, Refusal) else refusal).render(request)

    def _grant(self, request: Request) -> IssuedGrant:
        offered = header_values(request, "authorization")
        if not offered:
            raise Refusal(401, "grant_required", "Get a grant with: at-mcp connection NAME")
        if len(offered) > 1 or not (bearer := _BEARER.fullmatch(offered[0])):
            raise Refusal(401, "invalid_credential", "Send Authorization: Bearer and the grant.")
        try:
            grant = self._grants.find(bearer[1])
        except SetupError as error:
            self._log.error("{error}", error=error)
            raise Refusal(503, "grants_unreadable", "The operator's log says why.") from None
        if grant is None:
            raise Refusal(401, "unknown_grant", "This grant was revoked, or never issued.")
        if grant.expired(self._roster.runtime.clock.seconds()):
            raise Refusal(401, "grant_expired", "This grant has expired.")
        return grant

    async def _serve(self, request: Request, callers: list[Caller]) -> bytes:
        # Again, since it may have been revoked while the body arrived.
        grant = self._grant(request)
        assert request.content is not None
        body = request.content.read()
        identity = await self._roster.find(grant.account)
        if identity is None:
            raise Refusal(503, "account_unavailable", "The grant's account is not configured.")
        if identity.restored:
            # This grant may have been revoked after the backup, so it may not even read.
            why = "The account was restored from a backup, and the operator has yet to resume it."
            raise Refusal(503, "account_paused", why)
        _confirm(request, identity.did)

        async def find_identity() -> IdentityService:
            return identity

        def new_caller() -> Caller:
            callers.append(Caller(grant, gone=request.channel is None))
            return callers[-1]

        request.setHeader("content-type", "application/json")
        message = None
        try:
            message = decode(body)
            modern = check_revision(request, message)
        except RpcError as error:
            request.setResponseCode(400)
            return codec.encode(error.reply(id_of(message)))
        try:
            self._dispatcher.check_scopes(grant, message)
        except OutOfScope as refusal:
            Trail(identity.runtime, identity.did, grant, refusal.tool.name).end("out_of_scope")
            raise Refusal(403, "out_of_scope", str(refusal), tool=refusal.tool.name) from None
        reply = await self._dispatcher.answer_all(message, find_identity, new_caller)
        request.setResponseCode(_status(reply, modern))
        return b"" if reply is None else codec.encode(reply)


def _confirm(request: Request, did: str) -> None:
    for name in DID_HEADERS:
        claims = header_values(request, name)
        if len(claims) > 1 or not all(map(is_did, claims)):
            raise Refusal(400, "invalid_account_binding", f"{name} must hold one DID.")
        if claims and claims != [did]:
            raise Refusal(409, "account_identity_mismatch", "The grant is for another account.")


def _status(reply: object, modern: bool) -> int:
    match reply:
        case None:
            return 202
        case {"error": {"code": jsonrpc.INVALID_REQUEST}}:
            return 400
        case {"error": {"code": jsonrpc.METHOD_NOT_FOUND}} if modern:
            return 404
    return 200
