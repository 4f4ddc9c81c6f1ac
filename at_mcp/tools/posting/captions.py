"""A video's captions as a caller gives them, and as WebVTT files."""

import re
from pathlib import Path
from typing import Annotated

from attrs import frozen

from at_mcp.accounts.call import Call
from at_mcp.errors import Code, invalid
from at_mcp.protocol.syntax import is_post_language, tidy_language
from at_mcp.toolkit.argument_types import arg
from at_mcp.tools.shared.media_dir import open_media
from at_mcp.util.escaping import excerpt
from at_mcp.xrpc.client import Blob

MAX_CAPTIONS = 20
MAX_CAPTION_BYTES = 20_000
# Tidying can halve a file of UTF-16, and shrink its line ends too.
_MOST_READ = 4 * MAX_CAPTION_BYTES
_TIME = r"((?:\d+:)?[0-5]\d:[0-5]\d)[.,](\d{3})"
_TIMING = re.compile(rf"^[ \t]*{_TIME}[ \t]*-->[ \t]*{_TIME}(?!\d)", re.MULTILINE | re.ASCII)
_HEADER = re.compile(r"webvtt(?=[ \t\n])", re.IGNORECASE)


@frozen(kw_only=True)
class CaptionsInput:
    lang: str
    vtt: Annotated[str | None, arg(long=True)] = None
    path: str | None = None

    @property
    def language(self) -> str:
        return tidy_language(self.lang)

    def check(self, argument: str) -> None:
        if not is_post_language(self.language):
            problem = f"must be a tag like en or pt-BR, not {excerpt(self.lang)}"
            raise invalid(f"{argument}.lang", problem)
        if (self.vtt is None) == (self.path is None):
            raise invalid(argument, "must have either vtt, which is WebVTT text, or a file's path")


async def load_captions(call: Call, given: CaptionsInput, argument: str) -> Blob:
    """Their file, ready to upload, or a refusal that names `argument`. Nothing is sent."""
    runtime = call.runtime
    if given.path is None:
        return _web_vtt(given.vtt or "", f"{argument}.vtt")
    argument = f"{argument}.path"
    reading = runtime.in_thread(_read, runtime.settings.media_dir, given.path, argument)
    text = await call.deadline.bound(reading)
    # The check of the call's arguments saw only the file's name.
    await runtime.secrets.check({argument: text})
    return _web_vtt(text, argument)


def _read(media_dir: Path | None, path: str, argument: str) -> str:
    with open_media(media_dir, path, argument) as file:
        data = file.read(_MOST_READ + 1)
    _check_size(len(data), _MOST_READ, argument)
    try:
        return data.decode("utf-16" if data[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8")
    except UnicodeDecodeError:
        raise invalid(argument, "is not text in UTF-8") from None


def _web_vtt(text: str, argument: str) -> Blob:
    """SubRip will do too: it lacks the header, and has commas in its times."""
    _check_size(len(text), _MOST_READ, argument)
    text = re.sub(r"\r\n?", "\n", text).lstrip("\ufeff").strip()
    text, cues = _TIMING.subn(r"\1.\2 --> \3.\4", text)
    if not cues:
        problem = "is not WebVTT: each cue needs a line like 00:00.000 --> 00:02.500, then words"
        raise invalid(argument, problem)
    # A player drops such a cue in silence.
    for line in text.split("\n"):
        if "-->" in line and not _TIMING.match(line):
            raise invalid(argument, f"has times unlike 00:00.000 --> 00:02.500: {excerpt(line)}")
    body = text[header.end() :] if (header := _HEADER.match(text)) else f"\n\n{text}"
    data = f"WEBVTT{body}\n".encode()
    _check_size(len(data), MAX_CAPTION_BYTES, argument)
    return Blob(data, "text/vtt")


def _check_size(size: int, most: int, argument: str) -> None:
    if size > most:
        raise invalid(argument, f"is over {MAX_CAPTION_BYTES:,} bytes", Code.media_too_large)
