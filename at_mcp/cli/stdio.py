"""at_mcp-stdio: one account from the environment, with no daemon and no port."""

import argparse
import sys
from contextlib import suppress

from at_mcp import __version__
from at_mcp.cli.loading import loading
from at_mcp.cli.logs import begin_logging
from at_mcp.cli.process import run
from at_mcp.errors import SetupError
from at_mcp.quoting import defuse
from at_mcp.settings import read_settings
from at_mcp.store.locks import StateInUse

PROGRAM = "at_mcp-stdio"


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
    with loading():
        from at_mcp.cli.one_account import serve_one_account
        from at_mcp.tools.catalogue import all_tools

        all_tools()
    try:
        settings = read_settings(file_variable="AT_MCP_STDIO_ENV_FILE")
        with suppress(KeyboardInterrupt):
            run(lambda reactor: serve_one_account(reactor, settings, PROGRAM))
    except StateInUse as error:
        sys.exit(
            f"{PROGRAM}: {defuse(str(error))} For several clients on one account, run the daemon "
            "(at-mcp serve) and give each a grant (at-mcp connection)."
        )
    except SetupError as error:
        sys.exit(f"{PROGRAM}: {defuse(str(error))}")
