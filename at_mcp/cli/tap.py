"""The twistd plugin. With a command after its name, it runs that instead of the daemon."""

import sys
from collections.abc import Sequence

from twisted.application.service import IService
from twisted.python import usage

from at_mcp.cli.main import execute
from at_mcp.cli.process import loading
from at_mcp.errors import SetupError
from at_mcp.settings import read_settings
from at_mcp.util.escaping import defuse


class Options(usage.Options):
    """What follows `twist at-mcp`. If anything does, parsing it runs that command and exits."""

    def parseOptions(self, options: Sequence[str] | None = None) -> None:
        # Run as a service, a command would have its output logged and its exit code lost.
        if options:
            sys.exit(execute(options, "twist at-mcp"))


def makeService(options: Options) -> IService:
    from twisted.internet import reactor

    try:
        with loading():
            from at_mcp.daemon import daemon

            return daemon(reactor, read_settings()).tree
    except SetupError as error:
        # twist has already turned sys.stderr into its log.
        print(f"at-mcp: {defuse(str(error))}", file=sys.__stderr__)
        sys.exit(1)
