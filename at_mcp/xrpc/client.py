"""XRPC requests, and what each way of failing means."""

import json
from collections.abc import Iterable, Mapping
from email.utils import mktime_tz, parsedate_tz
from math import ceil
from string import punctuation
from urllib.parse import quote, urlencode

from attrs import field, frozen
from twisted.internet.interfaces import IReactorTime

from at_mcp import codec
from at_mcp.errors import (
    Code,
    CredentialRefused,
    Indeterminate,
    Refused,
    Unreadable,
    UpstreamError,
)
from at_mcp.quoting import excerpt
from at_mcp.syntax import Json, format_time, is_loopback
from at_mcp.xrpc.http import Answer, AnswerLost, AnswerTooLarge, Http, NeverSent, Request

_DEFAULT_WAIT_SECONDS = 60
_LONGEST_WAIT_SECONDS = 24 * 3600
_MAX_MESSAGE_CHARACTERS = 500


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


@frozen
class Blob:
    data: bytes = field(repr=False)
    mime_type: str


@frozen
class Xrpc:
    """Every method raises one of the four kinds of `UpstreamError`."""

    http: Http
    clock: IReactorTime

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
        return _parse(await self._send(request, [token]))

    async def procedure(
        self,
        host: Host,
        method: str,
        body: Json | Blob | None,
        token: str | None = None,
        headers: Mapping[str, str] | None = None,
    ) -> Json:
        sent, data, password = _headers(token, headers), None, None
        if isinstance(body, Blob):
            sent["content-type"], data = body.mime_type, body.data
        elif body is not None:
            sent["content-type"], data = "application/json", json_body(body)
            password = body.get("password")
        url = f"{host.url}/xrpc/{method}"
        request = Request("POST", url, sent, data, public_only=host.public_only)
        return _parse(await self._send(request, [token, password]))

    async def document(self, host: Host) -> Json:
        return _parse(await self._send(Request("GET", host.url, public_only=host.public_only)))

    async def time_at(self, host: Host) -> float | None:
        """What the service's own clock says, if it says."""
        request = Request("GET", f"{host.url}/xrpc/_health", public_only=host.public_only)
        parts = parsedate_tz((await self._send(request)).headers.get("date"))
        return mktime_tz(parts) if parts else None

    async def download(self, host: Host, max_bytes: int) -> Blob:
        """The bytes at a URL. No credential goes with the request."""
        url = quote(host.url, safe=punctuation)
        answer = await self._send(
            Request("GET", url, max_bytes=max_bytes, public_only=host.public_only)
        )
        return Blob(answer.body, answer.headers.get("content-type", "").split(";")[0].strip())

    async def _send(self, request: Request, secrets: Iterable[str | None] = ()) -> Answer:
        try:
            answer = await self.http.send(request)
        except NeverSent as cause:
            raise Refused(Code.upstream_failed, f"The service was not reached: {cause}.") from None
        except AnswerTooLarge as cause:
            raise Unreadable(f"The service was not heard out: {cause}.") from None
        except AnswerLost as cause:
            raise Indeterminate(Code.upstream_failed, f"The service failed: {cause}.") from None
        if not 200 <= answer.status < 300:
            raise _failure(answer, secrets, self.clock.seconds())
        return answer


def json_body(value: object) -> bytes:
    """Unlike `codec.encode`, it alters nothing: an edit writes back what other clients stored."""
    return json.dumps(value, ensure_ascii=False).encode(errors="backslashreplace")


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


def _parse(answer: Answer) -> Json:
    try:
        body = codec.decode(answer.body or b"{}")
    except ValueError:
        raise Unreadable from None
    if not isinstance(body, dict):
        raise Unreadable
    return body


def _failure(answer: Answer, secrets: Iterable[str | None], now: float) -> UpstreamError:
    try:
        body = _parse(answer)
    except Unreadable:
        body = {}
    hidden = list(filter(None, secrets))
    name, message = (_redacted(body.get(key), hidden) for key in ("error", "message"))
    status = answer.status
    said = f" ({excerpt(words, 200)})" if (words := message or name) else ""
    details: Json = {"http_status": status, "service_error": name, "upstream_message": message}

    # "Bad token scope" means that the token is good, and the method closed to it.
    if status == 401 or (
        name in ("ExpiredToken", "InvalidToken") and not (message or "").startswith("Bad token")
    ):
        reason = f"The service refused the account's credentials{said}."
        return CredentialRefused(Code.account_authentication_failed, reason, **details)
    if status == 429:
        wait = _seconds_to_wait(answer.headers, now)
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


def _redacted(value: object, secrets: list[str]) -> str | None:
    """A service may quote our request back at us."""
    if not isinstance(value, str):
        return None
    for secret in secrets:
        value = value.replace(secret, "[secret]")
    return value[:_MAX_MESSAGE_CHARACTERS]


def _seconds_to_wait(headers: Mapping[str, str], now: float) -> int:
    # `ratelimit-reset` is a time, not a delay.
    waits = [
        ceil(int(text) - origin)
        for name, origin in (("retry-after", 0), ("ratelimit-reset", now))
        if (text := headers.get(name, "")[:15]).isascii() and text.isdigit()
    ]
    return min(max(*waits, 1) if waits else _DEFAULT_WAIT_SECONDS, _LONGEST_WAIT_SECONDS)
