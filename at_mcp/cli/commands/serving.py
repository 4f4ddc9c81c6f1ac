"""Commands that run a daemon, or open its console."""

from argparse import Namespace
from contextlib import suppress
from typing import Any

from at_mcp.admin import Backend
from at_mcp.cli.declaration import NO_DAEMON, Report, command, option, settings_for, with_backend

# Each imports what it runs, so that the other commands start without Twisted and Klein.


@command()
def serve(options: Namespace) -> None:
    """
    Run the daemon in the foreground.

    SIGHUP reloads the accounts. SIGTERM stops it, once any write that has started is done.
    """
    from twisted.internet.defer import Deferred

    from at_mcp.cli.process import begin_logging, choose_reactor, loading, run, serve_until

    settings = settings_for(options)
    begin_logging()
    choose_reactor()

    async def serving(reactor: Any) -> None:
        with loading():
            from at_mcp.daemon import daemon

            tree = daemon(reactor, settings).tree
        await serve_until(tree, Deferred())

    run(serving)


@command()
def console(options: Namespace) -> Report:
    """
    Print a one-time link to the console, where you watch and steer the accounts.

    Whoever opens the link is the operator, so keep it from an agent.
    """

    async def work(backend: Backend) -> Report:
        if not backend.is_daemon:
            return Report({}, "", NO_DAEMON, "service_unavailable")
        link = await backend.ask("console")
        minutes = link["expires_in_seconds"] // 60
        return Report(link, f"Open this within {minutes} minutes. It works once.\n{link['url']}")

    return with_backend(settings_for(options), work)


@command(option("--check", action="store_true", help="exit after the first round"))
def sandbox(options: Namespace) -> None:
    """
    Try an agent on a private network of Bluesky's own servers.

    It needs npm, touches none of your accounts or settings, and leaves nothing running.
    """
    from twisted.logger import LogLevel

    from at_mcp.cli.process import begin_logging, run
    from at_mcp.sandbox.tour import tour

    begin_logging(LogLevel.error)
    with suppress(*() if options.check else (KeyboardInterrupt,)):
        run(lambda reactor: tour(reactor, stay=not options.check))
