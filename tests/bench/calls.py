"""What one call costs, and how long a host waits for its first."""

import json
import subprocess
import time
from functools import cache, partial
from statistics import fmean

from at_mcp.accounts.config import AccountConfig, Credentials
from bench.clients import JsonClient, ToolClient, list_tools
from bench.measuring import Figure, alternate, cpu_per_call, ratio, seconds
from bench.stage import Replay, network, script
from bench.traffic import POSTS
from support.pictures import encoded, noise
from support.processes import BIN, start_daemon
from support.rig import Rig
from support.web import free_port


@cache
def _reader():
    """Someone whose timeline has the recorded one's texts, links, cards, pictures and quotes."""
    reader, *authors = (network().person() for _ in range(6))
    for number, author in enumerate(authors):
        blob = author.upload(encoded(noise("RGB", (8, 8))))
        about = {"displayName": f"Author {number}", "description": POSTS[number]["record"]["text"]}
        author.create("app.bsky.actor.profile", "self", avatar=blob, **about)
        reader.follow(author)
    made = [authors[0].post("first")]
    for number, post in enumerate(POSTS):
        author, record = authors[number % len(authors)], post["record"]
        fields = {key: record[key] for key in ("langs", "facets", "embed") if key in record}
        if "reply" in record:
            fields["reply"] = {"parent": made[-1], "root": made[0]}
        if "record" in fields.get("embed", ()):
            fields["embed"] = {"$type": "app.bsky.embed.record", "record": made[-1]}
        elif "images" in fields.get("embed", ()):
            images = [each | {"image": blob} for each in fields["embed"]["images"]]
            author, fields["embed"] = authors[-1], fields["embed"] | {"images": images}
        made.append(author.post(record["text"], **fields))
        if number % 3 == 0:
            authors[0].create("app.bsky.feed.like", subject=made[-1])
    network().settle()
    return reader, authors[0]


def _on_the_network(stage):
    """The same account through the daemon, and directly with the headers that the daemon sends."""
    reader, services = _reader()[0], network().services
    credentials = Credentials(reader.handle, reader.app_password, services["pds_url"])
    daemon = stage.daemon(services, [AccountConfig("reader", reader.did, credentials)])
    headers = {
        "authorization": f"Bearer {reader.token}",
        "accept-encoding": "gzip",
        "atproto-proxy": f"{services['appview_did']}#bsky_appview",
        "atproto-accept-labelers": f"{services['labeler_did']};redact",
    }
    return daemon, JsonClient(services["pds_url"], headers)


def _timelines(daemon):
    """The call in each format."""
    compact, as_text, as_json = (
        partial(daemon.client(format).call, "get_timeline", limit=50)
        for format in ("compact", "text", "json")
    )
    for result in (compact(), as_text()):
        assert "\n50. " in result["content"][0]["text"] and "structuredContent" not in result
    assert as_json()["structuredContent"]["count"] == 50
    return compact, as_text, as_json


def timeline(stage):
    daemon, direct = _on_the_network(stage)
    calls = *_timelines(daemon), partial(direct.ask, "/xrpc/app.bsky.feed.getTimeline?limit=50")
    sides = (partial(seconds, each) for each in calls)
    compact, as_text, as_json, raw = alternate(200, *sides, warm_up=20)
    return [
        ratio("p50 as compact, over raw XRPC", compact, raw, at_most=1.1),
        ratio("p50 as text, over raw XRPC", as_text, raw, at_most=1.1),
        ratio("p50 as json, over raw XRPC", as_json, raw, at_most=1.2),
    ]


def profile(stage):
    daemon, direct = _on_the_network(stage)
    did, port = _reader()[1].did, free_port()
    path = f"/xrpc/app.bsky.actor.getProfile?actor={did}"
    url, headers = network().services["pds_url"] + path, json.dumps(direct.headers)
    stage.spawn(script("bare", "relay", url, headers, port), port=port)
    clients = daemon.client("text"), daemon.client("json"), ToolClient(f"http://127.0.0.1:{port}")
    as_text, as_json, relayed, raw = alternate(
        1500,
        *(partial(seconds, each.call, "get_profile", actor=did) for each in clients),
        partial(seconds, direct.ask, path),
        warm_up=50,
    )
    return [
        ratio("p50 as text, over a bare relay", as_text, relayed, at_most=1.03),
        ratio("p50 as json, over a bare relay", as_json, relayed, at_most=1.03),
        ratio("that relay of Klein and treq, over raw XRPC", relayed, raw),
    ]


def cpu(stage):
    replay, port = Replay(stage), free_port()
    [account] = replay.accounts(1)
    daemon = replay.daemon([account])
    server = stage.spawn(script("baseline", replay.url, account.credentials.handle, port), (), port)
    baseline = partial(ToolClient(f"http://127.0.0.1:{port}").call, limit=50)
    # The mean counts the collector's pauses, which a median would miss.
    compared = partial(ratio, statistic=fmean, at_most=0.4)
    compact, as_text, as_json, whole = alternate(
        20,
        *(cpu_per_call(daemon.process, each, 20) for each in _timelines(daemon)),
        cpu_per_call(server, partial(baseline, "get_timeline"), 20),
    )
    return [
        compared("compact, over the baseline's whole page", compact, whole, at_most=0.2),
        compared("text, over the baseline's whole page", as_text, whole),
        compared("json, over the baseline's whole page", as_json, whole),
    ]


async def requests(stage):
    rig = Rig(network(), stage.directory())
    rig.add()
    rig.configure(notifications=0)
    bob, carol = network().person(), network().person()
    first, second = bob.post("first"), bob.post("second")
    network().settle()
    try:
        await start_daemon(rig)
        agent = await rig.client()

        async def counted(name, at_most, tool, **arguments):
            rig.proxy.clear()
            await agent.call(tool, **arguments)
            methods = [each.method.rpartition(".")[2] for each in rig.proxy.seen()]
            return Figure(name, len(methods), ", ".join(methods), at_most)

        await agent.call("post", text="warm")
        await agent.call("reply", uri=first["uri"], text="warm")
        return [
            await counted("a plain post", 1, "post", text="hello"),
            await counted(
                "a reply with a new mention", 3, "reply", uri=second["uri"], text=f"@{carol.handle}"
            ),
        ]
    finally:
        await rig.close()


def start(stage):
    replay = Replay(stage)
    [account, alone] = replay.accounts(2)
    daemon, handle = replay.daemon([account]), alone.credentials.handle
    login = {"handle": handle, "app_password": "password", "service": replay.url}

    def first_list(command, environment=()):
        began = time.perf_counter()
        process = stage.spawn(command, environment, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        assert list_tools(process)["tools"]
        took = time.perf_counter() - began
        process.stdin.close()
        process.wait()
        return took

    relay = [BIN / "at_mcp-connect", "--url", daemon.url, "--did", account.did]
    stdio, connect, baseline = alternate(
        25,
        partial(first_list, [BIN / "at_mcp-stdio"], stage.environment(replay.services, **login)),
        partial(first_list, relay, {"AT_MCP_GRANT": daemon.tokens["json"]}),
        partial(first_list, script("baseline", replay.url, handle)),
    )
    return [
        ratio("at_mcp-stdio, over the baseline", stdio, baseline, at_most=0.6),
        ratio("at_mcp-connect, over the baseline", connect, baseline, at_most=0.1),
    ]
