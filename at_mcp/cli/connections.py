"""Commands that issue, list and revoke grants."""

import sys
import time
from argparse import Namespace
from pathlib import Path
from typing import get_args

from at_mcp.accounts.config import Account
from at_mcp.accounts.grants import Grant, Scope, digest_of, new_grant_id, new_token
from at_mcp.cli import hosts
from at_mcp.cli.accounts import public
from at_mcp.cli.declaration import NAME, Report, command, option
from at_mcp.cli.files import check_tool_set, find, grant_file, saved, settings_for
from at_mcp.cli.terminal import table
from at_mcp.endpoint.addresses import descriptor, mcp_url
from at_mcp.errors import SetupError
from at_mcp.quoting import excerpt
from at_mcp.settings import Format, Settings, whole_number
from at_mcp.syntax import Json, format_time

_DAY = 86400


def _tool_set_name(text: str) -> str:
    check_tool_set(text)
    return ",".join(text.lower().replace(",", " ").split())


def issue(
    settings: Settings, account: Account, days: int | None, **terms: object
) -> tuple[Grant, str]:
    """A new grant and its token, which is kept nowhere."""
    token, now = new_token(), time.time()
    grant = Grant(
        id=new_grant_id(),
        account=account.id,
        digest=digest_of(token),
        issued_at=format_time(now),
        expires_at=format_time(now + days * _DAY) if days else None,
        **terms,  # type: ignore[arg-type]
    )
    with grant_file(settings).editing() as issued:
        issued.append(grant)
    return grant, token


def stdio_descriptor(account: Account, port: int, token: str) -> Json:
    return {
        "name": descriptor(account, port)["name"],
        # By its full path: a host does not start its servers with your shell's PATH.
        "command": str(Path(sys.executable).with_name("at_mcp-connect")),
        "args": ["--url", mcp_url(port), "--did", account.did],
        "env": {"AT_MCP_GRANT": token},
    }


@command(
    NAME,
    option("--host", choices=hosts.HOSTS, help="print what this host takes, with its defaults"),
    option(
        "--scope",
        choices=get_args(Scope),
        default="manage",
        help="what it may do (default: manage)",
    ),
    option("--transport", choices=hosts.TRANSPORTS, help="how the client connects (default: http)"),
    option("--format", choices=get_args(Format), help="how results are given"),
    option(
        "--tools", metavar="SET", type=_tool_set_name, help="core, full, or families with commas"
    ),
    option("--expires-in", metavar="DAYS", type=whole_number(1, 3650), help="default: never"),
)
def connection(options: Namespace) -> Report:
    """
    Issue a grant, and print a client's configuration.

    The grant's token is shown this once. Each run issues a new one.
    """
    settings = settings_for(options)
    account = find(saved(settings), options.name)
    host = hosts.HOSTS.get(options.host, hosts.ANY_CLIENT)
    transport = options.transport or host.transports[0]
    if transport not in host.transports:
        raise SetupError(f"{options.host} cannot connect over {transport}. Leave out --transport.")
    format, tools = options.format, options.tools
    if options.host:
        format, tools = format or hosts.FORMAT, tools or hosts.TOOLS
    grant, token = issue(
        settings, account, options.expires_in, scope=options.scope, format=format, tools=tools
    )
    describe = stdio_descriptor if transport == "stdio" else descriptor
    mcp = describe(account, settings.port, token)
    configuration = host.form(mcp)
    data: Json = {
        "account": public(account),
        "mcp": mcp,
        "grant": grant.described(),
        "service_configuration": {"AT_MCP_ACCOUNTS_FILE": str(settings.accounts_file)},
    }
    issued = f"Issued grant {grant.id}: {grant.scope} on {account.id}."
    if options.host:
        data["host"] = {"name": options.host, "where": host.where, "configuration": configuration}
        if not options.tools:
            issued += " It lists the core tools; --tools full lists them all."
        if len(mcp["name"]) > hosts.LONGEST_SERVER_NAME:
            issued += f" If the host finds its tools' names too long, shorten {mcp['name']} below."
    return Report(
        data,
        f"{issued}\nIt works while the daemon runs (at-mcp serve). Keep it secret.\n"
        f"{host.where}:\n\n{configuration}",
    )


@command()
def grants(options: Namespace) -> Report:
    """List the grants, without their tokens."""
    settings = settings_for(options)
    issued = grant_file(settings).load()
    rows = [
        (
            *(each.id, each.account, each.scope, each.format, each.tools, each.issued_at),
            "expired" if each.expired(time.time()) else each.expires_at,
        )
        for each in issued
    ]
    headings = ("ID", "ACCOUNT", "SCOPE", "FORMAT", "TOOLS", "ISSUED", "EXPIRES")
    data = {"grants": [grant.described() for grant in issued], "file": str(settings.grants_file)}
    return Report(data, table(headings, rows, "There are no grants."))


@command(option("id", metavar="GRANT_ID", type=str, help="as `grants` lists it"))
def revoke(options: Namespace) -> Report:
    """Revoke a grant, from its next request on."""
    with grant_file(settings_for(options)).editing() as issued:
        kept = [grant for grant in issued if grant.id != options.id]
        if len(kept) == len(issued):
            # A token given by mistake must not be echoed.
            shown = excerpt(options.id, 12)
            raise SetupError(f"No grant has the id {shown}. List them with: at-mcp grants")
        issued[:] = kept
    then = "It is refused from its next request on."
    return Report({"grant": options.id, "revoked": True, "next": then}, f"Revoked. {then}")
