"""
What hosts say of their rate limits, and the pace that polling and logins keep under them.

A PDS counts a request in several buckets, and its `ratelimit-*` headers describe only the emptiest.
The one for our address is shared by every account on the host, so it alone sets the pace. It is
known by its policy, which we learn from requests that count in no other. Any other bucket binds
only the account and the kind of write whose answer showed it.
"""

import re
from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Mapping
from email.utils import mktime_tz, parsedate_tz
from math import ceil

from attrs import define, field, frozen
from twisted.internet.defer import Deferred, DeferredSemaphore
from twisted.internet.interfaces import IDelayedCall, IReactorTime

from at_mcp.errors import Code, Refused
from at_mcp.protocol.syntax import format_time

_DEFAULT_WAIT_SECONDS = 60
_LONGEST_WAIT_SECONDS = 24 * 3600
# A host with a wild clock must not have us read years of history.
_LEAST_LEAD_SECONDS, _LONGEST_LEAD_SECONDS = 30, 24 * 3600
# Of the address's limit. A sweep may bring a refresh and a read of the preferences with it, which
# are paid for afterwards, so the steady share and three bursts together make half.
_STEADY_SHARE = 0.44
_BURST_SHARE = 0.02
# With no more than this left, whoever used the rest, it is kept for calls.
_RESERVED_SHARE = 0.1
# So many permits are given before a host whose limit is still unknown is asked for it.
_PERMITS_ON_TRUST = 16
_PLACES = 16
_LOGINS_AT_ONCE = 8
_WINDOW = re.compile(r";\s*w=([0-9]{1,9})")


@frozen
class Bucket:
    """One rate limit, as an answer's headers describe it. `resets_at` is by our own clock."""

    limit: int
    window: int | None
    remaining: int
    resets_at: float
    # The reset as the service gave it, which tells one window from the next.
    reset: str = ""

    @classmethod
    def of(cls, headers: Mapping[str, str], now: float) -> "Bucket | None":
        if (remaining := _whole(headers, "ratelimit-remaining")) is None:
            return None
        if (wait := _seconds_to_reset(headers, now)) is None:
            return None
        found = _WINDOW.search(headers.get("ratelimit-policy", ""))
        window = (found and int(found[1])) or None
        limit = _whole(headers, "ratelimit-limit") or 0
        # The reset is given in whole seconds, rounded down.
        resets_at = now + min(wait + 1, window or _LONGEST_WAIT_SECONDS)
        return cls(limit, window, remaining, resets_at, headers["ratelimit-reset"])

    @property
    def policy(self) -> tuple[int, int | None]:
        return self.limit, self.window

    def follows(self, other: "Bucket") -> bool:
        """Whether it was counted later in the same window, whichever answer came first."""
        same = (self.policy, self.reset) == (other.policy, other.reset)
        return same and self.remaining < other.remaining

    def wait_for(self, points: float, now: float) -> float:
        """The seconds until it has that many."""
        return max(self.resets_at - now, 0) if self.remaining < points else 0


def _whole(headers: Mapping[str, str], name: str) -> int | None:
    text = headers.get(name, "")[:15]
    return int(text) if text.isascii() and text.isdigit() else None


def time_in(headers: Mapping[str, str]) -> float | None:
    """What the service's own clock said."""
    try:
        return mktime_tz(parts) if (parts := parsedate_tz(headers.get("date"))) else None
    except (ValueError, OverflowError):
        return None


def _seconds_to_reset(headers: Mapping[str, str], now: float) -> float | None:
    """`ratelimit-reset` is a time by the service's clock, which ours need not match."""
    if (reset := _whole(headers, "ratelimit-reset")) is None:
        return None
    return min(max(reset - (time_in(headers) or now), 0), _LONGEST_WAIT_SECONDS)


def names_a_wait(headers: Mapping[str, str]) -> bool:
    """Whether a 429 says when it ends."""
    return "retry-after" in headers or _whole(headers, "ratelimit-remaining") == 0


def seconds_to_wait(headers: Mapping[str, str], now: float) -> int:
    """After a 429. One that a PDS passes on comes with the PDS's own bucket, which has room."""
    waits: list[float | None] = [_whole(headers, "retry-after")]
    if not _whole(headers, "ratelimit-remaining"):
        waits.append(_seconds_to_reset(headers, now))
    given = [ceil(wait) for wait in waits if wait is not None]
    return min(max(*given, 1) if given else _DEFAULT_WAIT_SECONDS, _LONGEST_WAIT_SECONDS)


@define(eq=False)
class HostLimits:
    """
    The rate limits of one host, and the queue of polls and logins that wait for a permit.

    `probe` makes a request that counts in the address's bucket alone. A scheduled sweep holds one
    of the `places` for its kind until it has its first answer, and a paced renewal one of the
    `logins`. They are the host's own, so that one which hangs holds up no other.
    """

    _clock: IReactorTime
    _probe: Callable[[], Deferred[object]]
    # The fraction of a step by which its permits are put off, so that hosts' do not come together.
    _phase: float = 0
    places: Mapping[Hashable, DeferredSemaphore] = field(
        factory=lambda: defaultdict(lambda: DeferredSemaphore(_PLACES)), init=False
    )
    logins: DeferredSemaphore = field(
        factory=lambda: DeferredSemaphore(_LOGINS_AT_ONCE), init=False
    )
    _address: Bucket | None = field(default=None, init=False)
    # By account and kind of write.
    _others: dict[tuple[str, str], Bucket] = field(factory=dict, init=False)
    _held_until: dict[tuple[str, str], float] = field(factory=dict, init=False)
    # None once the address's limit is known, or that it has none.
    _permits_on_trust: int | None = field(default=_PERMITS_ON_TRUST, init=False)
    _probing: Deferred[object] | None = field(default=None, init=False)
    # Requests made ahead of the steady pace. Those that cannot wait may take it past a burst.
    _debt: float = field(default=0, init=False)
    _repaid_at: float = field(default=0, init=False)
    # Routine permits and urgent ones. They alternate, so that neither starves the other.
    _queues: tuple[deque[Deferred[None]], ...] = field(
        factory=lambda: (deque(), deque()), init=False
    )
    _urgent_next: bool = field(default=True, init=False)
    _timer: IDelayedCall | None = field(default=None, init=False)
    _serving: bool = field(default=False, init=False)
    # The last answer's date, and when it came.
    _dated: tuple[str | None, float] = field(default=(None, 0), init=False)

    @property
    def clock_lead(self) -> float:
        """How far our clock is ahead of the host's, where that is more than latency explains."""
        date, heard_at = self._dated
        lead = heard_at - (time_in({"date": date or ""}) or heard_at)
        return min(lead, _LONGEST_LEAD_SECONDS) if lead > _LEAST_LEAD_SECONDS else 0

    def heard(self, headers: Mapping[str, str], address_only: bool) -> Bucket | None:
        """Learn from an answer's headers. Returns their bucket, unless it is the address's."""
        bucket = Bucket.of(headers, now := self._clock.seconds())
        self._dated = headers.get("date"), now
        if bucket is None or address_only:
            self._permits_on_trust = None
        elif self._address is None and self._permits_on_trust is None:
            # It seemed to have no limits, and has some after all.
            self._permits_on_trust = _PERMITS_ON_TRUST
        known = self._address and self._address.policy
        if bucket is None or not (address_only or bucket.policy == known):
            return bucket
        if not (self._address and self._address.follows(bucket)):
            self._address = bucket
        return None

    def bind(self, account: str, kind: str, bucket: Bucket | None) -> None:
        """What the answer to a write showed of a bucket other than the address's."""
        # An answer that shows none, such as a gateway's, has not refilled it.
        if bucket is not None:
            self._others[account, kind] = bucket

    def hold(self, account: str, kind: str, seconds: float) -> None:
        """A write got a 429. A gateway's may end sooner than the bucket that is known."""
        self._held_until[account, kind] = self._clock.seconds() + seconds

    def check(self, account: str, kind: str, points: int) -> None:
        """Raises `Refused` if the host is known to have no room for this write."""
        now, own = self._clock.seconds(), self._others.get((account, kind))
        wait = max(
            self._address.wait_for(1, now) if self._address else 0,
            own.wait_for(points, now) if own else 0,
            self._held_until.get((account, kind), now) - now,
        )
        if wait:
            until = format_time(now + wait)
            raise Refused(
                Code.upstream_rate_limited,
                f"The service is limiting requests until {until}, so this was not sent.",
                retry_after=ceil(wait),
                resets_at=until,
                sent=False,
            )

    @property
    def crowded(self) -> bool:
        """Whether a routine permit would wait behind more than one kind of sweep has places."""
        return len(self._queues[False]) > _PLACES

    def permit(self, urgent: bool = False) -> Deferred[None]:
        """Fires when polling or a login may make one request. Cancelling it leaves the queue."""
        queue = self._queues[urgent]

        def leave(permit: Deferred[None]) -> None:
            queue.remove(permit)
            if not any(self._queues):
                self._rest()

        queue.append(permit := Deferred[None](leave))
        self._serve()
        return permit

    def charge(self, requests: int = 1) -> None:
        """Count requests of polling or a login that did not wait for a permit."""
        self._repay()
        self._debt += requests

    def _serve(self) -> None:
        if self._serving:
            return
        self._serving = True
        while any(self._queues) and not (self._timer or self._probing):
            if self._permits_on_trust == 0:
                self._ask()
            elif wait := self._wait():
                self._timer = self._clock.callLater(wait, self._resume)
            else:
                self._give_permit()
        self._serving = False

    def _give_permit(self) -> None:
        urgent = self._urgent_next if all(self._queues) else bool(self._queues[True])
        self._urgent_next = not urgent
        self._permits_on_trust = self._permits_on_trust and self._permits_on_trust - 1
        self.charge()
        self._queues[urgent].popleft().callback(None)

    def _ask(self) -> None:
        def asked(_: object) -> None:
            if self._permits_on_trust == 0:
                self._permits_on_trust = _PERMITS_ON_TRUST
            self._probing = None
            self._serve()

        self._probing = probing = self._probe()
        probing.addBoth(asked)

    def _resume(self) -> None:
        self._timer = None
        self._serve()

    def _rest(self) -> None:
        if self._timer is not None:
            self._timer.cancel()
            self._timer = None
        if self._probing is not None:
            self._probing.cancel()

    def _wait(self) -> float:
        if not (rate := self._repay()):
            return 0
        assert self._address is not None
        limit, now = self._address.limit, self._clock.seconds()
        kept = self._address.wait_for(limit * _RESERVED_SHARE, now)
        excess = self._debt + 1 - max(limit * _BURST_SHARE - self._phase, 1)
        # To the millisecond, since a timer for less might not move a clock at all.
        return round(max(kept, excess / rate, 0), 3)

    def _repay(self) -> float:
        """Returns the steady pace in requests a second, or 0 where none is known."""
        address, now, rate = self._address, self._clock.seconds(), 0.0
        if address is not None and address.limit and address.window:
            rate = address.limit * _STEADY_SHARE / address.window
            self._debt = max(self._debt - max(now - self._repaid_at, 0) * rate, 0)
        elif self._permits_on_trust is None:
            self._debt = 0
        self._repaid_at = now
        return rate
