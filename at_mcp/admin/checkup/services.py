"""Trying the services beside the PDS and the AppView. Nothing is uploaded, sent or saved."""

from collections.abc import Awaitable, Callable
from functools import partial

from twisted.internet.defer import CancelledError, ensureDeferred, succeed

from at_mcp.accounts.call import Call
from at_mcp.accounts.message_access import probe_chat_service
from at_mcp.admin.checkup.checks import Check, Note
from at_mcp.inbound.frames import Frame, decode, subscribe_url, wire_for
from at_mcp.inbound.hub import Inbound
from at_mcp.tools.posting.cards import Card, filled_in
from at_mcp.xrpc.video import VideoClient

STREAM_SECONDS = 10
_PAGE = "https://atproto.com/"


def service_checks(inbound: Inbound) -> dict[str, Callable[[Call], Awaitable[Check]]]:
    return {"stream": partial(_stream, inbound), "card": _card, "video": _video, "chat": _chat}


async def _stream(inbound: Inbound, call: Call) -> Check:
    """Listen for anyone's next post, on a connection of its own that moves no saved cursor."""
    # Imported here, since Autobahn is slow to load.
    from at_mcp.xrpc.websocket import Disconnected, listen

    if (url := call.runtime.settings.jetstream_url or call.network.jetstream) is None:
        return Check("skip", Note.not_served)
    wire, clock = wire_for(url), call.runtime.clock
    check = Check("FAIL", Note.no_stream)

    def opened() -> None:
        nonlocal check
        check = Check("warn", Note.silent_stream)

    def received(data: bytes) -> None:
        nonlocal check
        if (frame := decode(wire, data)) is None:
            check = Check("FAIL", Note.unreadable, unreadable=1)
        elif isinstance(frame, Frame):
            check = Check("ok")
        else:
            return
        listening.cancel()

    address = subscribe_url(url, [call.network.nsid("feed.post")], None)
    listening = ensureDeferred(
        listen(inbound.reactor, clock, inbound.route, address, wire.subprotocols, opened, received)
    )
    timer = clock.callLater(STREAM_SECONDS, listening.cancel)
    try:
        await listening
    except Disconnected:
        check = Check("FAIL", Note.no_stream)
    except CancelledError:
        pass
    finally:
        if timer.active():
            timer.cancel()
    return check


async def _card(call: Call) -> Check:
    if call.network.card_service is None:
        return Check("skip", Note.not_served)
    if not call.runtime.settings.link_cards:
        return Check("skip", Note.turned_off)
    card = await filled_in(call, Card(_PAGE), upload=lambda _: succeed({}))
    if not card.looked_up:
        return Check("FAIL", Note.no_card)
    return Check("warn", Note.partial_card) if card.warning else Check("ok")


async def _video(call: Call) -> Check:
    if call.network.video_service is None:
        return Check("skip", Note.not_served)
    client = VideoClient(call.runtime.xrpc, call.network, call.service_token)
    await call.deadline.bound(client.check_allowance(1))
    return Check("ok")


async def _chat(call: Call) -> Check:
    if call.network.chat_did is None:
        return Check("skip", Note.not_served)
    if not call.caller.grant.messages:
        return Check("skip", Note.turned_off)
    await probe_chat_service(call)
    return Check("ok")
