"""Commands that run a daemon."""

from argparse import Namespace
from contextlib import suppress
from typing import Any

from at_mcp.cli.declaration import command, option, settings_for

# Each imports what it runs, so that the other commands start without Twisted and Klein.


@command()
def serve(options: Namespace) -> None:
    """
    Run the daemon in the foreground.

    SIGHUP reloads the accounts. SIGTERM stops it, once any write that has started is done.
    """
    from twisted.internet.defer import Deferred

    from at_mcp.cli.process import begin_logging, loading, run, serve_until

    settings = settings_for(options)
    begin_logging()

    async def serving(reactor: Any) -> None:
        with loading():
            from at_mcp.daemon import daemon

            tree = daemon(reactor, settings).tree
        await serve_until(tree, Deferred())

    run(serving)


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
