"""Video from the command line: the progress bar, and doctor's word on the extra."""

import io
import json
import os
import pty
import re
import subprocess
from contextlib import suppress

import pytest
from twisted.internet.threads import deferToThread

from at_mcp.cli.progress import bar, follow_upload
from support.clips import make_clip
from support.processes import BIN, at_mcp, environment_of
from support.timing import until

UPLOAD = ("call", "agent", "upload_video", '{"path": "clip.mp4"}', "--json")
CLEAR = "\r\x1b[K"


@pytest.fixture
def service(rig):
    """Sets the video service's switches, for an account that has a clip."""
    rig.configure(media_dir=rig.directory)
    make_clip(rig.directory / "clip.mp4")
    did = rig.add().did
    return lambda **switches: rig.network.control("video", did=did, **switches)


async def on_a_terminal(rig, meanwhile):
    """Its exit code, output and screen. `meanwhile` runs once the bar shows the processing."""
    terminal, theirs = pty.openpty()
    rig.cleanup.callback(os.close, terminal)
    process = subprocess.Popen(
        [BIN / "at-mcp", *UPLOAD], env=environment_of(rig), stdout=subprocess.PIPE, stderr=theirs
    )
    rig.cleanup.callback(process.kill)
    os.close(theirs)
    screen = bytearray()

    def watch():
        # Linux reports the end of a terminal as an error.
        with suppress(OSError):
            while shown := os.read(terminal, 1000):
                screen.extend(shown)

    watching = deferToThread(watch)
    await until(lambda: b"processing" in screen or process.poll() is not None, 60)
    meanwhile()
    await watching
    output, _ = await deferToThread(process.communicate)
    return process.returncode, json.loads(output), screen.decode()


async def test_a_terminal_shows_a_bar_until_the_video_is_ready(rig, service):
    service(hold=True)
    await rig.start()

    code, result, screen = await on_a_terminal(rig, lambda: service(hold=None))

    assert (code, result["state"]) == (0, "ready")
    assert re.search(r"\[#+-+\] +\d+% processing", screen)
    assert screen.endswith(CLEAR) and "\n" not in screen
    assert len((await at_mcp(rig, "activity", "agent", "--json")).json["activity"]) == 1


@pytest.mark.parametrize("stage", [{}, {"stage": None}])
async def test_a_job_that_has_not_begun_has_a_bar_too(stage):
    jobs = [{"state": "working", "progress": 0, **stage}, {"state": "ready"}]

    async def call(arguments):
        return {"isError": False, "structuredContent": {"id": "v1", **jobs.pop(0)}}

    result = await follow_upload(call, {"id": "v1"}, screen := io.StringIO())

    assert result["structuredContent"]["state"] == "ready"
    assert "0% waiting" in screen.getvalue()


async def test_a_failure_takes_the_bar_s_place(rig, service):
    service(hold=True, failure={"failureCode": "encoding_failure"})

    code, result, screen = await on_a_terminal(rig, lambda: service(hold=None))

    assert (code, result["ok"]) == (1, False)
    assert screen.rpartition(CLEAR)[2].startswith("at-mcp: ")


async def test_without_a_terminal_or_a_daemon_it_finishes_in_silence(rig, service):
    done = await at_mcp(rig, *UPLOAD)

    assert (done.json["state"], done.err) == ("ready", "")


@pytest.mark.parametrize("columns", [5, 19, 20, 21, 40, 200])
@pytest.mark.parametrize("percent", [0, 50, 100])
def test_the_bar_never_wraps(percent, columns):
    line = bar("processing", percent, columns)

    assert len(line) < columns and f"{percent}%" in line


async def test_doctor_says_why_upload_video_is_not_listed(rig):
    async def finding(**environment):
        checks = (await at_mcp(rig, "doctor", "--json", code=1, **environment)).json["checks"]
        return next(each for each in checks if each["check"] == "video")

    (rig.directory / "sitecustomize.py").write_text("import sys; sys.modules['av'] = None")
    without = await finding(PYTHONPATH=str(rig.directory))

    assert without["ok"] and without["warning"] and "install '.[video]'" in without["message"]
    assert not (await finding())["warning"]
