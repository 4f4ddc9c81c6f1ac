"""A model of the reference AppView's listNotifications. `inbound/test_listing.py` checks it."""

from bisect import bisect_left, insort
from operator import itemgetter

from at_mcp.protocol.syntax import format_time

_TIME = itemgetter("indexedAt")
_CUTS = 10
_COLLECTIONS = {"like": "feed.like", "repost": "feed.repost", "follow": "graph.follow"}


class Notifications:
    """One account's, oldest first. `hidden` has the URIs that a cut inside a page has skipped."""

    def __init__(self):
        self.rows = []
        self.hidden = set()
        self.by_uri = {}

    def add(self, reason, at, author="did:plc:bob"):
        uri = f"at://{author}/app.bsky.{_COLLECTIONS.get(reason, 'feed.post')}/{len(self.rows)}"
        row = {
            "uri": uri,
            "reason": reason,
            "author": {"did": author, "handle": "bob.test"},
            "record": {} if reason in _COLLECTIONS else {"text": "hello"},
            "indexedAt": format_time(at),
        }
        return self.insert(row)

    def insert(self, row):
        insort(self.rows, row, key=_TIME)
        self.by_uri[row.get("uri")] = row
        return row

    def page(self, limit, reasons, cursor=None):
        """It cuts, then filters, and cuts again until the page is half full."""
        found, start = [], 0
        for _ in range(_CUTS):
            end = bisect_left(self.rows, cursor, key=_TIME) if cursor else len(self.rows)
            self.hidden.update(row["uri"] for row in self.rows[end:start])
            start = max(end - (limit - len(found)), 0)
            cut = self.rows[start:end][::-1]
            found += [row for row in cut if reasons is None or row["reason"] in reasons]
            cursor = _TIME(self.rows[start]) if start else None
            if cursor is None or 2 * len(found) >= limit:
                break
        return {"notifications": found, **({"cursor": cursor} if cursor else {})}
