"""Rate limits as the reference PDS counts and reports them, for the fake ones."""

from email.utils import formatdate
from math import ceil, inf

from attrs import define, evolve

from at_mcp.xrpc.http import Answer


@define
class Window:
    """A fixed window, opened by its first request. `peak` is the most that one has counted."""

    limit: int
    seconds: int
    used: int = 0
    peak: int = 0
    ends_at: float = -inf

    def spend(self, now, points=1):
        if now >= self.ends_at:
            self.used, self.ends_at = 0, now + self.seconds
        self.used += points
        self.peak = max(self.peak, self.used)
        return self

    def headers(self, now):
        return {
            "date": formatdate(now, usegmt=True),
            "ratelimit-limit": str(self.limit),
            "ratelimit-remaining": str(max(self.limit - self.used, 0)),
            "ratelimit-reset": str(int(self.ends_at)),
            "ratelimit-policy": f"{self.limit};w={self.seconds}",
        }


def refusal(windows, now):
    """The 429 for a request that has been counted in `windows`, if it overflows one."""
    for window in windows:
        if window.used > window.limit:
            wait = {"retry-after": str(ceil(window.ends_at - now))}
            return Answer(429, window.headers(now) | wait, b'{"error": "RateLimitExceeded"}')
    return None


def reported(answer, windows, now):
    emptiest = min(windows, key=lambda window: window.limit - window.used)
    return evolve(answer, headers=emptiest.headers(now) | answer.headers)
