"""Every setting, read from the environment and checked once."""

import difflib
import io
import os
import re
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, Literal, get_args

import platformdirs
from attrs import Factory, field, fields, frozen
from dotenv.parser import parse_stream

from at_mcp.errors import SetupError
from at_mcp.limits import Limits, parse_limits
from at_mcp.protocol import syntax
from at_mcp.protocol.network import Network, load_network, stream_url
from at_mcp.protocol.proxy import Proxy, parse_proxy
from at_mcp.util.escaping import excerpt
from at_mcp.util.listeners import parse_hosts, parse_listeners

PREFIX = "AT_MCP_"
Format = Literal["json", "text", "compact"]

# Known to the Elixir at_mcp, and without meaning here.
_WITHOUT_EFFECT = (
    *("DIST_PORT", "GRANT_LIFETIME_DAYS", "GRANT_FAILURES_PER_MINUTE", "STATE_WAIT_SECONDS"),
    *("SPACES", "SPACES_ALLOW_HTTP", "TOWN_INBOX_READER", "NOTIFICATIONS_SEEN_MARKER"),
    *("AGENT_SCOPE", "PLC_URL", "NODE", "GROUP_HOST", "KEYS_DIR", "CA_FILE", "APPVIEW_CLIENT_ID"),
)
_READ_ELSEWHERE = ("ENV_FILE", "STDIO_ENV_FILE", "GRANT")
_OTHERS_PROXIES = ("HTTPS_PROXY", "https_proxy", "ALL_PROXY", "all_proxy")
_LEGACY = {
    f"BLUESKY_{name}{suffix}": f"{PREFIX}{name}{suffix}"
    for name in ("HANDLE", "APP_PASSWORD", "SERVICE")
    for suffix in ("", "_2")
}


def whole_number(least: int, most: int = 2**53) -> Callable[[str], int]:
    def parse(text: str) -> int:
        if not (text.isascii() and text.isdigit() and least <= int(text) <= most):
            limits = f"from {least} to {most}" if most < 2**53 else f"of at least {least}"
            raise ValueError(f"must be a whole number {limits}")
        return int(text)

    return parse


def _one_of(*choices: str) -> Callable[[str], str]:
    def parse(text: str) -> str:
        if text.lower() not in choices:
            raise ValueError(f"must be one of {', '.join(choices)}")
        return text.lower()

    return parse


def _flag(text: str) -> bool:
    return _one_of("1", "true", "0", "false")(text) in ("1", "true")


def absolute_path(text: str) -> Path:
    # Absolute, because twistd changes directory when it becomes a daemon.
    return Path(os.path.abspath(os.path.expanduser(text)))


def _path(text: str) -> Path:
    if text.startswith("$"):
        raise ValueError("starts with $, but variables are not expanded. Use ~ or a full path")
    return absolute_path(text)


def _limits(text: str) -> Limits:
    try:
        return parse_limits(text)
    except ValueError as error:
        raise SetupError(str(error)) from None


def _descriptions(text: str) -> str:
    parse_listeners(text)
    return text


def bearer_token(text: str) -> str:
    text = text.strip()
    if not (text and text.isascii() and text.isprintable()):
        raise ValueError("must be one line of printable ASCII")
    return text


def _setting(parse: Callable[[str], object], default: object = None, secret: bool = False) -> Any:
    return field(default=default, repr=not secret, metadata={"parse": parse, "secret": secret})


def _private_url(parse: Callable[[str], str]) -> Any:
    """Its path or query may be a secret, though its host is none."""
    return field(default=None, repr=False, metadata={"parse": parse, "secret": False})


_PORT = whole_number(1, 65535)
_POSITIVE = whole_number(1)
LONGEST_SECONDS = 10 * 365 * 86400
SECONDS = whole_number(1, LONGEST_SECONDS)
# Less would not hold one post, as text and as structure, beside the longest cursor.
LEAST_RESULT_BYTES = 8000
RESULT_BYTES = whole_number(LEAST_RESULT_BYTES)


@frozen(kw_only=True)
class Settings:
    """An installation's settings. Each is read from `AT_MCP_` and its name in capitals."""

    network: Network = _setting(load_network, Factory(lambda: load_network("bluesky")))
    accounts_file: Path = _setting(
        _path, Factory(lambda: platformdirs.user_config_path("at_mcp") / "accounts.json")
    )
    state_dir: Path = _setting(
        _path, Factory(lambda: platformdirs.user_data_path("at_mcp") / "inbound")
    )
    port: int = _setting(_PORT, 4400)
    listen: str | None = _setting(_descriptions)
    allowed_hosts: str | None = _setting(lambda text: ",".join(parse_hosts(text)))
    allow_plain_http: bool = _setting(_flag, False)
    control_port: int | None = _setting(_PORT)

    handle: str | None = _setting(syntax.tidy_actor)
    app_password: str | None = _setting(str, secret=True)
    service: str | None = _setting(syntax.service_url)
    handle_2: str | None = _setting(syntax.tidy_actor)
    app_password_2: str | None = _setting(str, secret=True)
    service_2: str | None = _setting(syntax.service_url)

    write_limit: int = _setting(_POSITIVE, 16)
    write_window_seconds: int = _setting(SECONDS, 3600)
    limits: Limits = _setting(_limits, Factory(Limits))
    stdio_messages: bool = _setting(_flag, False)
    format: Format = _setting(_one_of(*get_args(Format)), "json")
    result_bytes: int | None = _setting(RESULT_BYTES)
    tools: str = _setting(str, "full")
    appview_reads: Literal["proxy", "direct"] = _setting(_one_of("proxy", "direct"), "proxy")
    link_cards: bool = _setting(_flag, True)
    media_dir: Path | None = _setting(_path)
    image_max_bytes: int = _setting(_POSITIVE, 2_000_000)
    image_fetch_seconds: int = _setting(SECONDS, 10)

    notifications: bool = _setting(_flag, True)
    notifications_interval_seconds: int = _setting(SECONDS, 60)
    jetstream: bool = _setting(_flag, False)
    jetstream_url: str | None = _private_url(stream_url)
    inbound_max_events: int = _setting(_POSITIVE, 10_000)
    inbound_max_bytes: int = _setting(_POSITIVE, 64 * 1024 * 1024)
    delivery_url: str | None = _private_url(syntax.checked_url)
    delivery_token: str | None = _setting(bearer_token, secret=True)
    delivery_token_file: Path | None = _setting(_path)
    delivery_secret_file: Path | None = _setting(_path)
    alert_url: str | None = _setting(syntax.checked_url, secret=True)
    proxy: Proxy | None = _setting(parse_proxy, secret=True)

    # OpenSSL's own variable, SSL_CERT_FILE: the authorities to trust instead of certifi's.
    trust_file: Path | None = None
    # HTTPS_PROXY or its like, by name, if one is set. A failed connection says that it is not used.
    ignored_proxy: str | None = None
    # Where each variable that is set came from, and what the operator should be told.
    sources: Mapping[str, str] = field(factory=dict, eq=False)
    warnings: tuple[str, ...] = field(default=(), eq=False)

    @property
    def grants_file(self) -> Path:
        return self.accounts_file.parent / f"{self.accounts_file.stem}.grants.json"


VARIABLES = {PREFIX + each.name.upper(): each for each in fields(Settings) if each.metadata}


def read_settings(
    environment: Mapping[str, str] = os.environ, file_variable: str = "AT_MCP_ENV_FILE"
) -> Settings:
    """The file that `file_variable` names, if any, wins over `environment`."""
    given = {name: (value, "environment") for name, value in environment.items()}
    if path := environment.get(file_variable, "").strip():
        given |= {name: (value, path) for name, value in _read_file(absolute_path(path)).items()}
    _refuse_unknown(given)
    given = {name: (text.strip(), source) for name, (text, source) in given.items() if text.strip()}

    warnings = list(_misnamed(given))
    for old, new in _LEGACY.items():
        if old in given:
            warnings.append(f"{old} is an old name; use {new}.")
            given.setdefault(new, (given[old][0], f"{given[old][1]}, as {old}"))
    for suffix in ("", "_2"):
        handle, password = f"{PREFIX}HANDLE{suffix}", f"{PREFIX}APP_PASSWORD{suffix}"
        if (handle in given) != (password in given):
            warnings.append(f"Only one of {handle} and {password} is set, so it is not used.")

    values: dict[str, Any] = {}
    for name in sorted(VARIABLES.keys() & given.keys()):
        try:
            values[VARIABLES[name].name] = VARIABLES[name].metadata["parse"](given[name][0])
        except ValueError as error:
            raise SetupError(f"{name} {error}.") from None
        except SetupError as error:
            raise SetupError(f"{name}: {error}") from None
    if "SSL_CERT_FILE" in given:
        values["trust_file"] = absolute_path(given["SSL_CERT_FILE"][0])
        if not values["trust_file"].is_file():
            raise SetupError("SSL_CERT_FILE must name a file of PEM certificates.")
    values["ignored_proxy"] = next((name for name in _OTHERS_PROXIES if name in given), None)
    sources = {name: given[name][1] for name in VARIABLES if name in given}
    return Settings(**values, sources=sources, warnings=tuple(warnings))


def _misnamed(given: Mapping[str, tuple[str, str]]) -> Iterator[str]:
    """Only in the file: in the environment, a name such as PORT is another program's."""
    for name, (_, source) in given.items():
        if source == "environment" or name.startswith(PREFIX) or name in _LEGACY:
            continue
        bare = re.sub(r"^(AT_?MCP|MCP|BLUESKY|BSKY)_*", "", name.upper())
        known = [each.removeprefix(PREFIX) for each in VARIABLES]
        for meant in difflib.get_close_matches(bare, known, n=1, cutoff=0.85):
            if PREFIX + meant not in given:
                yield f"{name} in {source} is ignored. Did you mean {PREFIX}{meant}?"


def _refuse_unknown(given: Mapping[str, object]) -> None:
    known = [*VARIABLES, *(PREFIX + name for name in _READ_ELSEWHERE)]
    accepted = {*known, *(PREFIX + name for name in _WITHOUT_EFFECT)}
    for name in given:
        if name.upper().startswith(PREFIX) and name not in accepted:
            [nearest] = difflib.get_close_matches(name.upper(), known, n=1, cutoff=0)
            raise SetupError(f"{excerpt(name)} is not a setting. Did you mean {nearest}?")


def _read_file(path: Path) -> dict[str, str]:
    try:
        text = path.read_text("utf-8-sig")
    except OSError as error:
        raise SetupError(f"Cannot read the environment file {path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise SetupError(f"The environment file {path} is not UTF-8 text.") from None
    values = {}
    for line in parse_stream(io.StringIO(text)):
        if line.key is not None and line.value is not None and line.key.isidentifier():
            values[line.key] = line.value
        elif line.error or line.key is not None:
            # The line may hold a password, so only its number is shown.
            source = line.original.string
            number = line.original.line + source[: -len(source.lstrip())].count("\n")
            raise SetupError(f"Line {number} of {path} is not NAME=value.")
    return values
