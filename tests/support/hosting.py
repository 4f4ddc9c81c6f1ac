"""Where each account lives and how it stands there, and the rate limits of those hosts."""

from collections import defaultdict

from attrs import define, field

from support.rate_limits import Window, refusal, reported

# No socket is opened: these only tell the hosts apart.
DIRECTORY = "http://127.0.0.1:9"
FIRST_PDS = "http://127.0.0.1:10"


@define
class Home:
    """One account. A host that it has left keeps it, deactivated."""

    did: str
    handle: str
    host: str = FIRST_PDS
    status: str = "active"
    # Each time that it is deactivated, suspended or moved.
    absences: int = 0
    # Hosts of one group accept each other's tokens, as one PDS at two addresses does.
    groups: dict = field(factory=lambda: {FIRST_PDS: FIRST_PDS})
    # The host at which each of its app passwords was made.
    passwords: dict = field(factory=dict)
    # Those of them that reach messages.
    privileged: set = field(factory=set)

    def status_at(self, host):
        return self.status if host == self.host else "deactivated"

    def standing_at(self, host):
        status = self.status_at(host)
        return {"did": self.did, "active": status == "active"} | (
            {} if status == "active" else {"status": status}
        )

    def document(self, host):
        service = {"id": "#atproto_pds", "type": "AtprotoPersonalDataServer"}
        names = {"id": self.did, "alsoKnownAs": [f"at://{self.handle}"]}
        return names | {"service": [service | {"serviceEndpoint": host}]}

    def move(self, keeps_tokens):
        new = f"http://127.0.0.1:{10 + len(self.groups)}"
        self.groups[new] = self.groups[self.host] if keeps_tokens else new
        self.host = new
        self.absences += 1

    def make_password(self, host, privileged=True):
        password = f"password {len(self.passwords)} of {self.did}"
        self.passwords[password] = host
        if privileged:
            self.privileged.add(password)
        return password


class Limits:
    """Each policy is a limit and its window in seconds. Every host has the same."""

    def __init__(self, address=(3000, 300), writes=(5000, 3600), logins=(30, 300)):
        self.address = address
        self.by_host = defaultdict(lambda: Window(*address))
        self.writes = defaultdict(lambda: Window(*writes))
        self._logins = defaultdict(lambda: Window(*logins))

    def apply(self, asked, now, serve):
        windows = [self.by_host[asked.host].spend(now)]
        if asked.points:
            windows.append(self.writes[asked.host, asked.did].spend(now, asked.points))
        if asked.method == "createSession":
            windows.append(self._logins[asked.host, asked.did].spend(now))
        return refusal(windows, now) or reported(serve(asked), windows, now)
