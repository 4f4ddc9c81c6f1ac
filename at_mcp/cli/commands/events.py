"""Commands about the delivery of incoming events."""

import os
from argparse import Namespace

from attrs import asdict, evolve
from msgspec import UNSET

from at_mcp.accounts.config import AccountConfig, Receiver, account_name, webhook_kinds
from at_mcp.admin import Backend
from at_mcp.admin.wording import events_of, stall_of
from at_mcp.cli.commands.accounts import change
from at_mcp.cli.declaration import (
    NAME,
    NO_DAEMON,
    Report,
    command,
    option,
    settings_for,
    table,
    with_backend,
)
from at_mcp.errors import SetupError
from at_mcp.protocol import syntax
from at_mcp.settings import absolute_path, whole_number
from at_mcp.store.events import KINDS, MESSAGE, Queue


@command(
    NAME,
    option("--url", type=syntax.checked_url, help="post the account's events here"),
    option("--token-file", metavar="PATH", type=absolute_path, help="holds the bearer token"),
    option("--disable", action="store_true", help="collect its events, and hold them"),
    option("--default", action="store_true", help="use AT_MCP_DELIVERY_URL, or else the inbox"),
    option(
        "--events",
        metavar="KINDS",
        type=str,
        action="append",
        help=f"what its webhook gets, with commas: {', '.join(KINDS)}; default: all but message",
    ),
)
def delivery(options: Namespace) -> Report:
    """Give an account a webhook of its own, or choose the kinds of event that it gets."""
    # Imported here, so that other commands start without Twisted.
    from at_mcp.inbound.webhooks import messages_on, uses_inbox

    settings = settings_for(options)
    ways = bool(options.url) + options.disable + options.default
    if ways > 1 or not (ways or options.events) or bool(options.url) != bool(options.token_file):
        raise SetupError("Give --url with --token-file; or --disable; or --default; or --events.")
    try:
        kinds = options.events and webhook_kinds(options.events)
    except ValueError as error:
        raise SetupError(f"--events {error}.") from None
    if settings.delivery_url and (options.url or options.disable):
        raise SetupError("AT_MCP_DELIVERY_URL is set, so no account may have its own receiver.")
    if options.url and not (settings.notifications or settings.jetstream):
        raise SetupError("Nothing collects events: set AT_MCP_NOTIFICATIONS or AT_MCP_JETSTREAM.")
    receiver = Receiver(options.url, str(options.token_file)) if options.url else None

    def edit(account: AccountConfig) -> AccountConfig:
        if ways:
            account = evolve(account, delivery=UNSET if options.default else receiver)
        if kinds and uses_inbox(settings, account):
            raise SetupError(f"{account.id} has no webhook, and --events is for one. Give --url.")
        # A new receiver inherits no right to private messages.
        kept = account.events if options.disable else Queue.all.value
        return evolve(account, events=kinds or kept)

    account, then = change(settings, options.name, edit)
    if MESSAGE in account.events and not messages_on(settings, account):
        then += " No message is collected until the account's limit `messages` allows them."
    if receiver and not os.path.isfile(options.token_file):
        then += f" No event can be delivered until {options.token_file} holds the token."
    own = asdict(account.delivery) if isinstance(account.delivery, Receiver) else None
    data = {"account": account.described(), "delivery": own, "events": account.events, "next": then}
    which = "" if uses_inbox(settings, account) else f", for {', '.join(account.events)}"
    return Report(data, f"Set the delivery of {account.id}{which}. {then}")


def _name_or_did(text: str) -> str:
    return text.strip() if syntax.is_did(text.strip()) else account_name(text)


@command(
    option("name", metavar="NAME", type=_name_or_did, help="its name, or a removed one's DID"),
    option("--retry", action="store_true", help="try the first event now"),
    option("--skip", metavar="ID", type=str, help="set an event aside, so that the lane moves on"),
    option("--replay", metavar="ID", type=str, help="queue an event that was set aside"),
    option("--discard", action="store_true", help="drop all its saved events, for good"),
    option("--limit", metavar="N", type=whole_number(1, 10_000), default=50, help="default: 50"),
)
def outbox(options: Namespace) -> Report:
    """List an account's pending events, oldest first, and those set aside."""

    async def work(backend: Backend) -> Report:
        if options.retry and not backend.is_daemon:
            return Report({}, "", NO_DAEMON, "service_unavailable")
        asked = {key: getattr(options, key) for key in ("name", "limit", "retry", "skip", "replay")}
        if options.discard:
            if options.skip or options.replay:
                raise SetupError("--discard drops every event, so it takes no --skip or --replay.")
            asked["discard"] = True
        answer = await backend.ask("outbox", **asked)
        columns = ("id", "state", "accepted_at", "attempts", "last_failure", "uri")
        rows = [[event.get(column) for column in columns] for event in answer["events"]]
        parts = [
            options.discard and f"Discarded {answer['discarded']} events.",
            f"{options.name}: {events_of({'inbound': answer})}",
            answer["delivery"] and f"Delivery is {stall_of(answer['delivery'])}",
            table(("ID", "STATE", "ACCEPTED", "TRIES", "REASON", "URI"), rows),
        ]
        return Report(answer, "\n".join(filter(None, parts)))

    return with_backend(settings_for(options), work)
