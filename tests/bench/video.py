"""What uploading the largest video costs the daemon, and another account."""

import json
import subprocess
from time import perf_counter

from at_mcp.accounts.config import AccountConfig, Credentials
from bench.measuring import Figure, p99
from bench.stage import network
from support.clips import make_clip
from support.processes import BIN


def video(stage):
    services, media = network().services, stage.directory()
    clip = make_clip(media / "large.mp4", seconds=60, megabytes=298)
    people = {name: network().person() for name in ("neighbour", "uploader")}
    accounts = [
        AccountConfig(name, it.did, Credentials(it.handle, it.app_password, services["pds_url"]))
        for name, it in people.items()
    ]
    daemon = stage.daemon(services, accounts, media_dir=media, notifications=0)
    neighbour = daemon.client()
    neighbour.call("get_profile")
    before, began, waits = daemon.process.peak_megabytes(), perf_counter(), []

    arguments, job = {"path": clip.name}, {"state": "working"}
    while job["state"] == "working":
        command = (BIN / "at-mcp", "call", "uploader", "upload_video", json.dumps(arguments))
        calling = stage.spawn((*command, "--json"), daemon.environment, stdout=subprocess.PIPE)
        while calling.poll() is None:
            asked = perf_counter()
            neighbour.call("identity_status")
            waits.append(perf_counter() - asked)
        job = json.load(calling.stdout)
        assert job["ok"], job
        arguments = {"id": job["id"]}

    assert job["state"] == "ready", job
    done = f"{clip.stat().st_size / 1e6:.1f} MB in {perf_counter() - began:.0f} s"
    usual = f"p99 {p99(waits) * 1000:.0f} ms, of {len(waits):,} calls"
    return [
        Figure("memory added: MB", daemon.process.peak_megabytes() - before, done, at_most=100),
        Figure("another account's longest wait: s", max(waits), usual, at_most=0.1),
    ]
