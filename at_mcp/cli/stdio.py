"""at_mcp-stdio: one account from the environment, with no daemon and no port."""

import argparse
import hashlib
import sys
from contextlib import suppress
from typing import Any

from twisted.internet.stdio import StandardIO
from twisted.logger import Logger

from at_mcp import __version__
from at_mcp.accounts.grants import Grant
from at_mcp.cli.process import begin_logging, loading, run, serve_until
from at_mcp.errors import CallError, Code, SetupError
from at_mcp.settings import Settings, read_settings
from at_mcp.store.locks import StateInUse
from at_mcp.util.escaping import defuse
from at_mcp.util.files import private_directory

PROGRAM = "at_mcp-stdio"
_log = Logger()


def main() -> None:
    parser = argparse.ArgumentParser(
        PROGRAM,
        description="Serve one account over MCP on standard input and output. Set AT_MCP_HANDLE "
        "and AT_MCP_APP_PASSWORD, or name a file that does with AT_MCP_STDIO_ENV_FILE.",
    )
    parser.add_argument("--version", action="version", version=f"at-mcp {__version__}")
    parser.parse_args()
    # Only the protocol may write to standard output, and it does so by descriptor.
    sys.stdout = sys.stderr
    begin_logging()
    try:
        settings = read_settings(file_variable="AT_MCP_STDIO_ENV_FILE")
        with suppress(KeyboardInterrupt):
            run(lambda reactor: _serve(reactor, settings))
    except StateInUse as error:
        sys.exit(
            f"{PROGRAM}: {defuse(str(error))} For several clients on one account, run the daemon "
            "(at-mcp serve) and give each a grant (at-mcp connection)."
        )
    except SetupError as error:
        sys.exit(f"{PROGRAM}: {defuse(str(error))}")


async def _serve(reactor: Any, settings: Settings) -> None:
    with loading():
        from at_mcp.accounts.enrolment import StandaloneAccount, named_in
        from at_mcp.accounts.identity import IdentityService
        from at_mcp.accounts.oversight import Overseer
        from at_mcp.endpoint.dispatch import Dispatcher
        from at_mcp.endpoint.stdio import StdioFront
        from at_mcp.service import assemble

    for warning in settings.warnings:
        _log.warn("{warning}", warning=warning)
    whose = f"{settings.service or settings.network.pds}\n{settings.handle or ''}"
    private_directory(settings.state_dir)
    state = settings.state_dir / "stdio" / hashlib.sha256(whose.encode()).hexdigest()
    installation = assemble(reactor, settings, [], PROGRAM, own_state=state)
    installation.store.check()
    credentials = named_in(settings).get("default")
    account = StandaloneAccount(installation.roster, credentials) if credentials else None

    async def find_identity() -> IdentityService:
        if account is None:
            reason = "AT_MCP_HANDLE and AT_MCP_APP_PASSWORD are not both set."
            raise CallError(Code.not_connected, reason)
        identity = await account.identity()
        if Overseer.name not in identity.namedServices:
            Overseer(identity).setServiceParent(identity)
        await identity.namedServices[Overseer.name].look()
        return identity

    grant = Grant.trusted("stdio", messages=settings.stdio_messages)
    front = StdioFront(Dispatcher(installation.toolbox), grant, find_identity)
    StandardIO(front, reactor=reactor)
    await serve_until(installation.tree, front.ended)
