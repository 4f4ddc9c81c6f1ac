"""Who may use the console: one-time links, and the sessions that they open."""

import secrets

from attrs import define, field
from twisted.internet.interfaces import IReactorTime

from at_mcp.accounts.grants import digest_of

LINK_SECONDS = 10 * 60
SESSION_SECONDS = 12 * 60 * 60


def _secret() -> str:
    return secrets.token_urlsafe(24)


def _same(ours: str, theirs: str) -> bool:
    return secrets.compare_digest(ours.encode(), theirs.encode())


@define
class Session:
    """
    One browser's use of the console.

    A browser sends a cookie to every port of a host, so this one is scoped to a `path` that no
    other server on the machine knows. Each form carries the `token`.
    """

    expires_at: float
    path: str = field(factory=_secret, repr=False)
    cookie: str = field(factory=_secret, repr=False)
    token: str = field(factory=_secret, repr=False)
    # What the last change did, until a page has shown it.
    notice: str | None = None

    @property
    def cookie_name(self) -> str:
        # Named for the path, so that another port's page cannot set one in its place.
        return f"at-mcp-{self.path}"

    def held_by(self, cookie: str) -> bool:
        return _same(self.cookie, cookie)

    def signed(self, token: str) -> bool:
        return _same(self.token, token)


@define
class Access:
    """The links and sessions that are still good. They end with the process."""

    _clock: IReactorTime
    _links: dict[str, float] = field(factory=dict, init=False)
    _sessions: dict[str, Session] = field(factory=dict, init=False)

    def invite(self) -> str:
        """The code of a new link."""
        self._forget_expired()
        code = _secret()
        self._links[digest_of(code)] = self._clock.seconds() + LINK_SECONDS
        return code

    def redeem(self, code: str) -> Session | None:
        self._forget_expired()
        if self._links.pop(digest_of(code), None) is None:
            return None
        session = Session(self._clock.seconds() + SESSION_SECONDS)
        self._sessions[digest_of(session.path)] = session
        return session

    def at(self, path: str) -> Session | None:
        """The session with this path. Its cookie is yet to be checked."""
        self._forget_expired()
        return self._sessions.get(digest_of(path))

    def end(self, session: Session) -> None:
        self._sessions.pop(digest_of(session.path), None)

    def _forget_expired(self) -> None:
        now = self._clock.seconds()
        self._links = {key: end for key, end in self._links.items() if end > now}
        self._sessions = {key: s for key, s in self._sessions.items() if s.expires_at > now}
