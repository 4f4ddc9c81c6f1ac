"""All that a program can rely on, read from the product as snapshots."""

import hashlib
import inspect
import io
import json
import os
import re
from collections import defaultdict
from contextlib import redirect_stdout, suppress
from importlib.metadata import distribution
from unittest import mock

from at_mcp import embedding
from released.installation import Installation
from support.pds import did_of

NAMESPACES = ("town.delve", "app.bsky")
_SCOPES = ("read", "write", "manage")
_JSON_TYPES = {dict: "object", list: "array", str: "string", bool: "boolean", type(None): "null"}
_USAGE = re.compile(r"(\[)?(?:(--?[a-z-]+)(?: ([A-Z_]+|\{\S+\}))?|([A-Z_]+))")


def of_tools(directory):
    """The snapshots `tools`, `tool_sets`, `arguments` and `results`."""
    tools, sets, arguments, results = (defaultdict(set) for _ in range(4))
    entries = {}
    for namespace in NAMESPACES:
        (directory / namespace).mkdir()
        with Installation(directory / namespace, namespace) as installation:
            by_scope, by_set = _listings(installation)
        entries |= by_scope["manage"]
        for name, entry in by_scope["manage"].items():
            scope = next(scope for scope in _SCOPES if name in by_scope[scope])
            hints = {hint for hint, holds in entry["annotations"].items() if holds}
            tools[name,] = {scope, *hints}
            sets[namespace,] = sets[namespace, name] = set()
        for set_name, listed in by_set.items():
            sets |= {path: set() for name in listed for path in [(set_name,), (set_name, name)]}
    for name, entry in entries.items():
        arguments |= _argument((name,), entry["inputSchema"])
        if schema := entry.get("outputSchema"):
            results |= _declared((name,), _successes(schema))
    return {"tools": tools, "tool_sets": sets, "arguments": arguments, "results": results}


def _listings(installation):
    refusal = installation.command("connection", "agent", "--tools", "?", code=2)
    sets = re.search("not one of (.*)", refusal)[1].replace("full", "default").split(", ")
    terms = {scope: {"scope": scope, "format": "text"} for scope in _SCOPES}
    terms |= {name: {"scope": "manage", "format": "text", "tools": name} for name in sets}
    terms["manage"]["format"] = "json"
    grants = [
        {"id": name, "account": "agent", "issued_at": installation.remote.now(), **each}
        | {"digest": hashlib.sha256(name.encode()).hexdigest()}
        for name, each in terms.items()
    ]
    account = {"id": "agent", "handle": "agent.test", "did": did_of("agent"), "password": "unused"}
    account["service"] = installation.remote.url
    installation.write("accounts.json", json.dumps({"version": 1, "accounts": [account]}))
    installation.write("accounts.grants.json", json.dumps({"version": 1, "grants": grants}))
    installation.start()
    return ({name: installation.tools(name) for name in names} for names in (_SCOPES, sets))


def _argument(path, schema, required=False):
    words = {schema["type"], *["required"] * required, *["enum"] * ("enum" in schema)}
    for key in schema.keys() & {"default", "minimum", "maximum", "minItems", "maxItems"}:
        words.add(f"{key}={json.dumps(schema[key], separators=',:')}")
    found = {path: words} | {(*path, f'"{each}"'): set() for each in schema.get("enum", ())}
    for name, each in schema.get("properties", {}).items():
        found |= _argument((*path, name), each, name in schema.get("required", ()))
    if "items" in schema:
        found |= _argument((*path, "[]"), schema["items"])
    return found


def _successes(schema):
    """The schema of a result admits a failure too, as its last choice."""
    return [
        schema
        | each
        | {"properties": schema["properties"] | each.get("properties", {}), "anyOf": []}
        for each in schema["anyOf"][:-1]
    ]


def _declared(path, schemas):
    """The shape of a value that fits any one of these JSON Schemas."""
    choices = [choice for schema in schemas for choice in schema.get("anyOf") or [schema]]
    found = {path: set()}
    for choice in choices:
        types = choice.get("type", "any")
        found[path] |= {types} if isinstance(types, str) else set(types)
        found |= {(*path, f'"{each}"'): set() for each in choice.get("enum", ()) if each}
    if items := [choice["items"] for choice in choices if "items" in choice]:
        found |= _declared((*path, "[]"), items)
    objects = [choice for choice in choices if "properties" in choice]
    for name in {name for each in objects for name in each["properties"]}:
        fields = [each["properties"][name] for each in objects if name in each["properties"]]
        found |= _declared((*path, name), fields)
        if not all(name in each.get("required", ()) for each in objects):
            found[*path, name].add("absent")
    return found


def _observed(path, values):
    """The shape that these JSON values have between them."""
    found = {path: {_JSON_TYPES.get(type(value), "number") for value in values}}
    if items := [item for value in values if isinstance(value, list) for item in value]:
        found |= _observed((*path, "[]"), items)
    objects = [value for value in values if isinstance(value, dict)]
    for name in {name for each in objects for name in each}:
        found |= _observed((*path, name), [each[name] for each in objects if name in each])
        if not all(name in each for each in objects):
            found[*path, name].add("absent")
    return found


def of_running(day):
    """The snapshots `output`, `webhook`, `routes`, `metrics` and `settings`, after a `FirstDay`."""
    output = {}
    for command, printed in day.printed.items():
        output |= _observed((command,), printed)
    return {
        "output": output,
        "webhook": _webhook(day.remote.deliveries),
        "routes": _routes(day.installation, day.known["grants"]),
        "metrics": _metrics(day.installation.get("/metrics")[2]),
        "settings": _settings(day.installation),
    }


def _webhook(deliveries):
    bodies = defaultdict(list)
    for _, body in deliveries:
        event = json.loads(body)
        bodies[f"{event['source']} {event['kind']} {event.get('reason', '')}".strip()].append(event)
    found = _observed(("headers",), [headers for headers, _ in deliveries])
    for kind, events in bodies.items():
        found |= _observed((kind,), events)
    return found


def _routes(installation, grants):
    paths = ("/", "/status.css", "/health", "/identities", "/metrics", "/elsewhere")
    answers = {f"control GET {path}": installation.get(path) for path in paths}
    answers["GET /mcp"] = installation.request(
        installation.port, "GET", "/mcp", headers={"authorization": f"Bearer {grants['read']}"}
    )
    for path in ("/mcp", "/mcp/", "/elsewhere"):
        answers[f"POST {path}"] = installation.post(grants["read"], "ping", path)
    answers["POST /mcp, no grant"] = installation.post(None, "ping")
    answers["POST /mcp, revoked"] = installation.post(grants["revoked"], "ping")
    answers["POST /mcp, out of scope"] = installation.post(
        grants["read"], "tools/call", name="post"
    )
    for header in ("x-at-mcp-account-did", "x-kite-account-did"):
        other = {header: did_of("other")}
        answers[f"POST /mcp, another {header}"] = installation.post(
            grants["read"], "ping", headers=other
        )
    found = {}
    for route, (status, media_type, body) in answers.items():
        words = {str(status), media_type}
        if media_type == "application/json":
            found |= _observed((route,), [document := json.loads(body)])
            words |= {f"error={document['error']}"} if "error" in document else set()
        found[route,] = words
    return found


def _metrics(text):
    found = {(name,): {kind} for name, kind in re.findall(r"(?m)^# TYPE (\S+) (\S+)", text)}
    for name, labels in re.findall(r"(?m)^(\w+?)(?:_bucket|_count|_sum)?\{(.*)\} ", text):
        found |= {(name, label): set() for label in re.findall(r'(?:^|",)(\w+)="', labels)}
    # These are the library's own.
    return {path: words for path, words in found.items() if not path[0].endswith("_created")}


def _settings(installation):
    """With its default, unless that is a path, which depends on the system."""
    home = str(installation.directory)
    environment = {name: installation.environment[name] for name in ("HOME", "AT_MCP_NETWORK")}
    found = {}
    for each in installation.command("settings", env=environment)["settings"]:
        pinned = each["source"] == "default" and home not in str(each["value"])
        found[each["name"],] = {f"default={each['value']}"} if pinned else set()
    return found


def of_declarations():
    """The snapshots `commands`, `error_codes` and `embedding`."""
    codes = {(code.name,): {f"retry={code.retry}"} for code in embedding.Code}
    return {"commands": _commands(), "error_codes": codes, "embedding": _embedding()}


def _commands():
    programs = distribution("at-mcp").entry_points.select(group="console_scripts")

    def help_of(program, *command):
        with (
            mock.patch("sys.argv", [program, *command, "--help"]),
            mock.patch.dict(os.environ, COLUMNS="1000", NO_COLOR="1"),
            redirect_stdout(io.StringIO()) as shown,
            suppress(SystemExit),
        ):
            programs[program].load()()
        return shown.getvalue()

    found = {}
    for program in programs.names:
        commands = re.findall(r"(?m)^ {4}([a-z-]+)", help_of(program))
        for words in [(program,), *((program, command) for command in commands)]:
            name = " ".join(words)
            usage = help_of(*words).partition("\n")[0].removeprefix(f"usage: {name} ")
            found[name,], position = set(), 0
            for optional, flag, value, _ in _USAGE.findall(usage):
                position += not flag
                path = (name, flag or f"argument {position}")
                found[path] = {*["value"] * bool(value), *["required"] * (not optional)}
                if value.startswith("{"):
                    found[path].add("enum")
                    found |= {(*path, f'"{each}"'): set() for each in value[1:-1].split(",")}
    return found


def _embedding():
    found = {}
    for name in embedding.__all__:
        found[name,] = set()
        # The rest are not for a program to make.
        made = ["__init__"] if name == "Accounts" else []
        members = {} if name == "Code" else vars(getattr(embedding, name))
        for member in [*made, *(each for each in members if not each.startswith("_"))]:
            value = members[member]
            found[name, member] = {"async"} if inspect.iscoroutinefunction(value) else set()
            if inspect.isfunction(value):
                for n, each in enumerate(inspect.signature(value).parameters.values()):
                    found[name, member, each.name] = _parameter(n, each)
    return found


def _parameter(position, parameter):
    words = {parameter.kind.name.lower()}
    if parameter.kind in (parameter.VAR_KEYWORD, parameter.VAR_POSITIONAL):
        return words
    if parameter.kind is not parameter.KEYWORD_ONLY:
        words.add(f"position={position}")
    required = parameter.default is parameter.empty
    return words | {"required" if required else f"default={parameter.default!r}"}
