"""XRPC methods as values, each of which knows its service and the way there."""

from enum import Enum, auto
from typing import Self

from attrs import evolve, frozen

from at_mcp.protocol.network import CHAT, Network


class Route(Enum):
    """Who answers a request that is sent to the account's PDS."""

    pds = auto()
    # The PDS, or whichever service it chooses to pass the request on to.
    pds_or_other = auto()
    appview = auto()
    # The PDS; but on some networks the AppView, for an account that is hosted elsewhere.
    preferences = auto()
    # The service that the method's `service` names.
    named = auto()
    chat = auto()


@frozen
class Method:
    """
    An XRPC method. Make one with `pds`, `appview`, `preferences` or `chat`; `via` reroutes it.

    A `namespaced` name lacks the network's namespace, as in `feed.getTimeline`. Any other is whole.
    """

    name: str
    route: Route
    namespaced: bool
    service: str | None = None

    @classmethod
    def pds(cls, nsid: str, may_relay: bool = False) -> Self:
        return cls(nsid, Route.pds_or_other if may_relay else Route.pds, namespaced=False)

    @classmethod
    def appview(cls, name: str) -> Self:
        return cls(name, Route.appview, namespaced=True)

    @classmethod
    def preferences(cls, name: str) -> Self:
        return cls(name, Route.preferences, namespaced=True)

    @classmethod
    def chat(cls, name: str) -> Self:
        """Such as `convo.getLog`. Its `name` is then whole: chat has one namespace everywhere."""
        return cls(f"{CHAT}.{name}", Route.chat, namespaced=False)

    def via(self, service: str) -> Self:
        """The same method, for the PDS to pass on to a `DID#id`, such as a labeler."""
        return evolve(self, route=Route.named, service=service)

    @property
    def may_be_relayed(self) -> bool:
        """Whether a refusal may be another service's, though it comes from our PDS."""
        return self.route is not Route.pds

    def nsid(self, network: Network) -> str:
        return network.nsid(self.name) if self.namespaced else self.name

    def headers(self, network: Network, pds: str) -> dict[str, str]:
        """Those that tell the PDS at `pds` where to send it."""
        if self.route is Route.chat:
            return {"atproto-proxy": f"{network.chat_did}#bsky_chat"}
        elsewhere = network.appview_keeps_preferences and pds != network.pds
        if self.route is Route.appview or (self.route is Route.preferences and elsewhere):
            return {"atproto-proxy": f"{network.appview_did}#bsky_appview"}
        return {"atproto-proxy": self.service} if self.service else {}
