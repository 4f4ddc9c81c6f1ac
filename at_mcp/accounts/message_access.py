"""Who may reach an account's direct messages. The network, the account and the grant must agree."""

from collections.abc import Iterator
from contextlib import contextmanager

from twisted.internet.defer import CancelledError

from at_mcp.accounts.call import Call
from at_mcp.errors import CallError, Code
from at_mcp.protocol.methods import Method
from at_mcp.protocol.network import Network


def check_chat_service(network: Network) -> None:
    if network.chat_did is None:
        raise CallError(Code.not_served, f"{network.label} has no service for direct messages.")


def check_message_access(call: Call) -> None:
    check_chat_service(call.network)
    if not call.caller.grant.messages:
        raise CallError(Code.limit_refused, "This grant has no access to direct messages.")
    if call.identity.account.limits_under(call.runtime.settings).messages == "off":
        reason = "Direct messages are off for this account."
        advice = (
            "The operator set this limit, so keep to it. This call did nothing, and did not look "
            "for what an earlier call may have sent."
        )
        raise CallError(Code.limit_refused, reason, advice=advice, limit="messages")


def has_message_access(call: Call) -> bool:
    try:
        check_message_access(call)
    except CallError:
        return False
    return True


async def probe_chat_service(call: Call) -> None:
    check_chat_service(call.network)
    await call.query(Method.chat("convo.listConvos"), limit=1)


@contextmanager
def discreetly() -> Iterator[None]:
    """A fault within is logged by its type and traceback, as its words may quote a message."""
    try:
        yield
    except (CallError, CancelledError):
        raise
    except Exception as fault:
        withheld = RuntimeError(f"{type(fault).__name__}, while handling a direct message")
        raise withheld.with_traceback(fault.__traceback__) from None
