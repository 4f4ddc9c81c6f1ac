"""Commands that issue, list and revoke grants."""

import time
from argparse import Namespace
from typing import get_args
from urllib.parse import SplitResult

from at_mcp.accounts.config import AccountConfig
from at_mcp.accounts.grants import (
    SCOPES,
    Grant,
    IssuedGrant,
    digest_of,
    grant_name,
    new_grant_id,
    new_token,
)
from at_mcp.admin import Backend
from at_mcp.cli.declaration import (
    NAME,
    Option,
    Report,
    catalogue,
    check_tool_set,
    command,
    find,
    grant_file,
    option,
    saved,
    settings_for,
    table,
    with_backend,
)
from at_mcp.cli.mcp_hosts import (
    ANY_CLIENT,
    FORMAT,
    HOSTS,
    LONGEST_SERVER_NAME,
    TOOLS,
    TRANSPORTS,
    McpHost,
    stdio_descriptor,
)
from at_mcp.connect import is_exposed, parse_url, trusting
from at_mcp.endpoint.addresses import best_url, descriptor, hosts_of, listeners_of, url_of
from at_mcp.errors import SetupError
from at_mcp.protocol.syntax import Json, format_time
from at_mcp.settings import RESULT_BYTES, Format, Settings, absolute_path, whole_number
from at_mcp.util.listeners import host_name

_DAY = 86400


def _tool_set_name(text: str) -> str:
    check_tool_set(text)
    return ",".join(text.lower().replace(",", " ").split())


def _narrowed(options: Namespace) -> Json:
    """
    A grant's `only` and `deny`.

    Neither lets in a later version's tools: `only` is spelt out, and `deny` keeps its families.
    """
    if not (options.only or options.deny):
        return {}
    known, only, deny = catalogue(), ",".join(options.only or ()), ",".join(options.deny or ())
    terms: Json = {
        "only": tuple(tool.name for tool in known.tool_set(only)) if only else None,
        "deny": tuple(dict.fromkeys(deny.split(","))) if deny else None,
    }
    grant = Grant(id="", scope=options.scope, messages=options.messages, **terms)
    for tool in filter(None, map(known.tools.get, only.split(","))):
        if not grant.covers(tool.scope):
            raise SetupError(
                f"{tool.name} needs --scope {tool.scope}: --only cannot widen a scope."
            )
    if not any(known.permits(grant, tool) for tool in known.tools.values()):
        raise SetupError(f"That leaves a {grant.scope} grant no tool, so none was issued.")
    return terms


def _check_messages(options: Namespace, settings: Settings) -> None:
    if options.messages and settings.network.chat_did is None:
        raise SetupError(f"{settings.network.label} has no chat_did, so it has no direct messages.")
    for name in ",".join(filter(None, [options.tools, *(options.only or ())])).split(","):
        tools = catalogue().tool_set(name) if name else []
        if tools and all(tool.needs_messages for tool in tools) and not options.messages:
            raise SetupError(f"{name} needs --messages, so no grant was issued.")


def _only(grant: Grant) -> str | None:
    if grant.only is None:
        return None
    return ",".join(catalogue().abbreviated(grant.only)) or "nothing"


def _denied(grant: Grant) -> str | None:
    return ",".join(grant.deny or ()) or None


def _tools_option(flag: str, help: str) -> Option:
    return option(flag, metavar="TOOLS", action="append", type=_tool_set_name, help=help)


def issue(
    settings: Settings, account: AccountConfig, days: int | None, **terms: object
) -> tuple[IssuedGrant, str]:
    """A new grant and its token, which is kept nowhere."""
    token, now = new_token(), time.time()
    grant = IssuedGrant(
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


def _own_urls(settings: Settings) -> list[str]:
    return [url_of(settings, each) for each in listeners_of(settings) if each.kind != "systemd"]


def _default_url(settings: Settings) -> str:
    async def ask(backend: Backend) -> list[str]:
        if not backend.is_daemon:
            raise SetupError("Only systemd knows the address. Give --url, or start the daemon.")
        return list((await backend.ask("addresses"))["urls"])

    return best_url(_own_urls(settings) or with_backend(settings, ask))


def _transport(options: Namespace, host: McpHost, url: SplitResult) -> str:
    if options.ca_file and url.scheme != "https":
        raise SetupError("--ca-file is for an https:// URL.")
    # No host's own configuration can say either.
    relayed = url.scheme == "unix" or options.ca_file
    transport = options.transport or ("stdio" if relayed else host.transports[0])
    if transport not in host.transports:
        raise SetupError(f"{options.host} cannot connect over {transport}. Leave out --transport.")
    if relayed and transport != "stdio":
        raise SetupError("A Unix socket or --ca-file needs at_mcp-connect. Leave out --transport.")
    return transport


def _cautions(settings: Settings, url: SplitResult) -> list[str]:
    cautions = []
    if url.netloc and host_name(url.netloc) not in hosts_of(settings, _own_urls(settings)):
        cautions.append(f"Add {url.hostname} to the daemon's AT_MCP_ALLOWED_HOSTS.")
    if is_exposed(url):
        cautions.append("The grant will cross the network unencrypted.")
    return cautions


def _ca_file(text: str) -> str:
    trusting(path := str(absolute_path(text)))
    return path


@command(
    NAME,
    option("--name", dest="label", metavar="LABEL", type=grant_name, help="shown in the activity"),
    option("--host", choices=HOSTS, help="print what this host takes, with its defaults"),
    option(
        "--scope",
        choices=SCOPES,
        default="manage",
        help="what it may do (default: manage)",
    ),
    option("--messages", action="store_true", help="let it reach direct messages, and list them"),
    _tools_option("--only", "allow only these tools or families of its scope, with commas"),
    _tools_option("--deny", "refuse these tools or families, with commas"),
    option("--transport", choices=TRANSPORTS, help="how the client connects (default: http)"),
    option("--url", type=parse_url, help="where the client finds the daemon (default: its own)"),
    option("--ca-file", metavar="FILE", type=_ca_file, help="the authority that the client trusts"),
    option("--format", choices=get_args(Format), help="how results are given"),
    option(
        "--tools", metavar="SET", type=_tool_set_name, help="core, full, or families with commas"
    ),
    option(
        "--result-bytes", metavar="BYTES", type=RESULT_BYTES, help="the most that a result takes"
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
    host = HOSTS.get(options.host, ANY_CLIENT)
    url = options.url or parse_url(_default_url(settings))
    transport = _transport(options, host, url)
    _check_messages(options, settings)
    # What was picked by name is listed, whether or not it is core.
    format, tools = options.format, options.tools or ("full" if options.only else None)
    if options.host:
        format, tools = format or FORMAT, tools or TOOLS
    grant, token = issue(
        settings,
        account,
        options.expires_in,
        scope=options.scope,
        name=options.label,
        messages=options.messages,
        **_narrowed(options),
        format=format,
        tools=tools,
        result_bytes=options.result_bytes,
    )
    if transport == "stdio":
        mcp = stdio_descriptor(account, url.geturl(), token, options.ca_file)
    else:
        mcp = descriptor(account, url.geturl(), token)
    configuration = host.form(mcp)
    data: Json = {
        "account": account.described(),
        "mcp": mcp,
        "grant": grant.described(),
        "service_configuration": {"AT_MCP_ACCOUNTS_FILE": str(settings.accounts_file)},
    }
    issued = f"Issued grant {grant.id}: {grant.scope} on {account.id}."
    for word, names in ("Only", _only(grant)), ("Denied", _denied(grant)):
        issued += f" {word}: {names}." if names else ""
    if grant.messages and account.limits_under(settings).messages == "off":
        issued += (
            f" It reaches direct messages after: at-mcp limits {account.id} --set messages=reply"
        )
    elif grant.messages:
        issued += " It reaches direct messages."
    if options.host:
        data["host"] = {"name": options.host, "where": host.where, "configuration": configuration}
        if not (options.tools or options.only):
            issued += " It lists the core tools; --tools full lists them all."
        if len(mcp["name"]) > LONGEST_SERVER_NAME:
            issued += f" If the host finds its tools' names too long, shorten {mcp['name']} below."
    if cautions := _cautions(settings, url):
        data["cautions"] = cautions
        issued = " ".join([issued, *cautions])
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
    data = {"grants": [grant.described() for grant in issued], "file": str(settings.grants_file)}
    return Report(data, grants_table(issued))


def grants_table(issued: list[IssuedGrant]) -> str:
    rows = [
        (
            *(each.id, each.account, each.scope, each.format, each.tools, each.issued_at),
            "expired" if each.expired(time.time()) else each.expires_at,
            *(each.result_bytes, each.name, _only(each), _denied(each)),
            "yes" if each.messages else None,
        )
        for each in issued
    ]
    headings = ["ID", "ACCOUNT", "SCOPE", "FORMAT", "TOOLS", "ISSUED", "EXPIRES", "RESULT BYTES"]
    headings += ["NAME", "ONLY", "DENY", "MESSAGES"]
    return table(headings, rows, "There are no grants.")


@command(option("id", metavar="GRANT_ID", type=str, help="as `grants` lists it"))
def revoke(options: Namespace) -> Report:
    """Revoke a grant, from its next request on."""
    # Not through the daemon: this must work when that does not answer.
    grant_file(settings_for(options)).revoke(options.id)
    then = "It is refused from its next request on."
    return Report({"grant": options.id, "revoked": True, "next": then}, f"Revoked. {then}")
