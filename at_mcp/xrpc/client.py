"""XRPC requests, and what an answer means: its body, or one of the four kinds of failure."""

import json
from collections.abc import Iterable, Mapping
from contextlib import suppress
from http import HTTPStatus
from string import punctuation
from typing import Any, Literal
from urllib.parse import quote, urlencode, urlsplit

from attrs import evolve, field, frozen
from twisted.internet.defer import Deferred, ensureDeferred
from twisted.internet.interfaces import IReactorTime

from at_mcp.errors import Code, CredentialRefused, Indeterminate, Refused, Unreadable, UpstreamError
from at_mcp.protocol.network import CHAT
from at_mcp.protocol.syntax import Json, format_time, is_loopback
from at_mcp.util import codec
from at_mcp.util.deferreds import phase
from at_mcp.util.escaping import excerpt
from at_mcp.xrpc import chat
from at_mcp.xrpc.http import Answer, AnswerLost, AnswerTooLarge, Http, NeverSent, Request
from at_mcp.xrpc.rate_limits import HostLimits, names_a_wait, seconds_to_wait, time_in
from at_mcp.xrpc.streaming import FilePart

_PROBE_SECONDS = 5
# A PDS passes a request for another host's record on to the AppView.
_MAY_BE_PROXIED = "com.atproto.repo.getRecord"
# What each change to a repository costs of the account's limit, on Bluesky's PDS.
_POINTS = {"create": 3, "put": 2, "update": 2, "delete": 1}
_MAX_MESSAGE_CHARACTERS = 500
_PORTS = {"http": 80, "https": 443}


@frozen
class Host:
    """A URL, and whether someone other than the operator chose it."""

    url: str
    public_only: bool = False

    @classmethod
    def from_stranger(cls, url: str, loopback_allowed: bool) -> "Host":
        if loopback_allowed and is_loopback(url) and url.startswith(("http://", "https://")):
            return cls(url)
        if not url.startswith("https://"):
            raise Refused(Code.upstream_failed, f"{excerpt(url)} is not a public HTTPS address.")
        return cls(url, public_only=True)

    @classmethod
    def on_origin(cls, service: str, url: str) -> "Host":
        """Raises `ValueError` unless `url` is an address on `service`, which the operator chose."""
        both = ours, theirs = urlsplit(service), urlsplit(url)
        if len({(it.scheme, it.hostname, it.port or _PORTS.get(it.scheme)) for it in both}) > 1:
            raise ValueError("another origin")
        # Under our own spelling of the host, so that no other parser can find another in it.
        return cls(theirs._replace(netloc=ours.netloc, fragment="").geturl())


@frozen
class Blob:
    """Bytes with their media type, such as a picture."""

    data: bytes = field(repr=False)
    mime_type: str


@frozen
class Xrpc:
    """
    The XRPC client, with what it has learnt of each host's rate limits.

    Every method raises one of the four kinds of `UpstreamError`.
    """

    http: Http
    clock: IReactorTime
    _limits: dict[str, HostLimits] = field(factory=dict, init=False)

    def limits(self, host: Host) -> HostLimits:
        if (limits := self._limits.get(host.url)) is None:
            limits = HostLimits(self.clock, lambda: self._probe(host), phase(len(self._limits)))
            self._limits[host.url] = limits
        return limits

    def check_room(self, host: Host, account: str, method: str, body: Json | Blob) -> None:
        """Raises `Refused` if a rate limit is known to bind this write."""
        self.limits(host).check(account, *_cost(method, body))

    async def query(
        self,
        host: Host,
        method: str,
        parameters: Mapping[str, object],
        token: str | None = None,
        headers: Mapping[str, str] | None = None,
    ) -> Json:
        url = f"{host.url}/xrpc/{method}{_query_string(parameters)}"
        request = Request("GET", url, _headers(token, headers), public_only=host.public_only)
        answer = await self._exchange(request)
        address_only = "atproto-proxy" not in request.headers and method != _MAY_BE_PROXIED
        self.limits(host).heard(answer.headers, address_only)
        self._check_chat_limit(method, answer, token)
        return body_of(self._successful(answer, [token]))

    async def procedure(
        self,
        host: Host,
        method: str,
        body: Json | Blob | None,
        token: str | None = None,
        headers: Mapping[str, str] | None = None,
        account: str | None = None,
    ) -> Json:
        """With the DID of its `account`, a limit that the answer shows is kept for `check_room`."""
        sent, data, password = _headers(token, headers), None, None
        if isinstance(body, Blob):
            sent["content-type"], data = body.mime_type, body.data
        elif body is not None:
            sent["content-type"], data = "application/json", json_body(body)
            password = body.get("password")
        url = f"{host.url}/xrpc/{method}"
        request = Request("POST", url, sent, data, public_only=host.public_only)
        answer, limits = await self._exchange(request), self.limits(host)
        bucket = limits.heard(answer.headers, address_only=False)
        self._check_chat_limit(method, answer, token)
        if account is not None:
            kind, _ = _cost(method, body)
            if answer.status == HTTPStatus.TOO_MANY_REQUESTS:
                limits.hold(account, kind, seconds_to_wait(answer.headers, self.clock.seconds()))
            limits.bind(account, kind, bucket)
        return body_of(self._successful(answer, [token, password]))

    async def attempt(
        self,
        host: Host,
        method: str,
        parameters: Mapping[str, object],
        body: Json | FilePart | None,
        token: str | None,
        file_type: str = "application/octet-stream",
    ) -> tuple[Json, UpstreamError | None]:
        """
        A query, or with a `body` a procedure, for a service whose errors hold more than words.

        Returns the answer's body, whatever its status, and the failure that the status means.
        """
        url, sent = f"{host.url}/xrpc/{method}{_query_string(parameters)}", _headers(token, None)
        if body is not None:
            sent["content-type"] = "application/json" if isinstance(body, dict) else file_type
        data = json_body(body) if isinstance(body, dict) else body
        verb: Literal["GET", "POST"] = "GET" if body is None else "POST"
        answer = await self._exchange(Request(verb, url, sent, data, public_only=host.public_only))
        if token:
            answer = evolve(answer, body=answer.body.replace(token.encode(), b"[secret]"))
        if 200 <= answer.status < 300:
            return body_of(answer), None
        failure = failure_of(answer, (), self.clock.seconds())
        try:
            return body_of(answer), failure
        except Unreadable:
            return {}, failure

    async def document(self, host: Host) -> Json:
        return body_of(await self._send(Request("GET", host.url, public_only=host.public_only)))

    async def time_at(self, host: Host) -> float | None:
        """What the service's own clock says, if it says."""
        request = Request("GET", f"{host.url}/xrpc/_health", public_only=host.public_only)
        return time_in((await self._send(request)).headers)

    async def download(self, host: Host, max_bytes: int, cdn: str | None = None) -> Blob:
        """The bytes at a URL, with no credential. One redirect is followed, if it is to `cdn`."""
        url = quote(host.url, safe=punctuation)
        answer = await self._exchange(
            Request("GET", url, max_bytes=max_bytes, public_only=host.public_only)
        )
        if cdn and 300 <= answer.status < 400:
            with suppress(ValueError):
                moved = Host.on_origin(cdn, answer.headers.get("location", ""))
                return await self.download(moved, max_bytes)
        self._successful(answer)
        return Blob(answer.body, answer.headers.get("content-type", "").split(";")[0].strip())

    def _check_chat_limit(self, method: str, answer: Answer, token: str | None) -> None:
        """The chat service's 429 says nothing about the PDS, so none of it is kept."""
        limited = answer.status == HTTPStatus.TOO_MANY_REQUESTS and method.startswith(f"{CHAT}.")
        if limited and not names_a_wait(answer.headers):
            raise chat.limited(failure_of(answer, [token], self.clock.seconds()))

    def _probe(self, host: Host) -> Deferred[Any]:
        asking = ensureDeferred(self.query(host, "com.atproto.server.describeServer", {}))
        return asking.addTimeout(_PROBE_SECONDS, self.clock)

    async def _send(self, request: Request) -> Answer:
        return self._successful(await self._exchange(request))

    async def _exchange(self, request: Request) -> Answer:
        try:
            return await self.http.send(request)
        except NeverSent as cause:
            raise Refused(Code.upstream_failed, f"The service was not reached: {cause}.") from None
        except AnswerTooLarge as cause:
            raise Unreadable(f"The service was not heard out: {cause}.") from None
        except AnswerLost as cause:
            raise Indeterminate(Code.upstream_failed, f"The service failed: {cause}.") from None

    def _successful(self, answer: Answer, secrets: Iterable[str | None] = ()) -> Answer:
        if not 200 <= answer.status < 300:
            raise failure_of(answer, secrets, self.clock.seconds())
        return answer


def json_body(value: object) -> bytes:
    """Unlike `codec.encode`, it alters nothing: an edit writes back what other clients stored."""
    return json.dumps(value, ensure_ascii=False).encode(errors="backslashreplace")


def _cost(method: str, body: Json | Blob | None) -> tuple[str, int]:
    """The kind of write that it counts as, and its points."""
    name = method.removeprefix("com.atproto.repo.")
    if name == "applyWrites" and isinstance(body, dict):
        changes = [write["$type"].partition("#")[2] for write in body["writes"]]
    else:
        changes = [name.removesuffix("Record")]
    if not _POINTS.keys() >= set(changes):
        return method, 1
    return "repository", sum(_POINTS[change] for change in changes)


def _headers(token: str | None, headers: Mapping[str, str] | None) -> dict[str, str]:
    return {**(headers or {}), **({"authorization": f"Bearer {token}"} if token else {})}


def _query_string(parameters: Mapping[str, object]) -> str:
    pairs = [
        (name, json.dumps(value) if isinstance(value, bool) else str(value))
        for name, given in parameters.items()
        for value in (given if isinstance(given, list | tuple) else [given])
        if value is not None
    ]
    return f"?{urlencode(pairs, errors='replace')}" if pairs else ""


def body_of(answer: Answer) -> Json:
    try:
        body = codec.decode(answer.body or b"{}")
    except ValueError:
        raise Unreadable from None
    if not isinstance(body, dict):
        raise Unreadable
    return body


def failure_of(answer: Answer, secrets: Iterable[str | None], now: float) -> UpstreamError:
    try:
        body = body_of(answer)
    except Unreadable:
        body = {}
    hidden = list(filter(None, secrets))
    name, message = (_redacted(body.get(key), hidden) for key in ("error", "message"))
    status = answer.status
    said = _said(message or name)
    details: Json = {"http_status": status, "service_error": name, "upstream_message": message}

    # "Bad token scope" means that the token is good, and the method closed to it.
    if status == 401 or (
        name in ("ExpiredToken", "InvalidToken") and not (message or "").startswith("Bad token")
    ):
        reason = f"The service refused the account's credentials{said}."
        return CredentialRefused(Code.account_authentication_failed, reason, **details)
    if status == 429:
        wait = seconds_to_wait(answer.headers, now)
        resets_at = format_time(now + wait)
        reason = f"The service is limiting requests until {resets_at}, {wait} seconds from now."
        return Refused(
            Code.upstream_rate_limited, reason, retry_after=wait, resets_at=resets_at, **details
        )
    if status == 501:
        reason = f"The service does not implement this{said}."
        return Refused(Code.upstream_not_implemented, reason, **details)
    if 400 <= status < 500:
        return Refused(Code.upstream_rejected, f"The service refused this{said}.", **details)
    reason = f"The service answered with status {status}{said}."
    return Indeterminate(Code.upstream_unavailable, reason, **details)


def passed_on(refusal: UpstreamError) -> UpstreamError:
    """`refusal`, once it is known to be no verdict on our credentials."""
    if not isinstance(refusal, CredentialRefused):
        return refusal
    said = _said(refusal.details.get("upstream_message") or refusal.name)
    return Refused(
        Code.upstream_rejected,
        f"The service refused this{said}, though the account's session is good.",
        **refusal.details,
    )


def _said(words: str | None) -> str:
    return f" ({excerpt(words, 200)})" if words else ""


def _redacted(value: object, secrets: list[str]) -> str | None:
    """A service may quote our request back at us."""
    if not isinstance(value, str):
        return None
    for secret in secrets:
        value = value.replace(secret, "[secret]")
    return value[:_MAX_MESSAGE_CHARACTERS]
