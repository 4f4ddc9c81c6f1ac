"""A post's video: its argument, its embed, and what a dry run shows of it."""

import hashlib
from typing import Annotated

from attrs import frozen

from at_mcp.accounts.call import Call
from at_mcp.accounts.videos import video_id
from at_mcp.errors import invalid
from at_mcp.protocol.network import Network
from at_mcp.protocol.syntax import Json
from at_mcp.social.fields import child, children
from at_mcp.social.text import Text, identifier, join, say
from at_mcp.store.videos import VideoJob
from at_mcp.toolkit.argument_types import arg
from at_mcp.tools.posting.captions import MAX_CAPTIONS, CaptionsInput, load_captions
from at_mcp.xrpc.client import Blob


@frozen(kw_only=True)
class VideoInput:
    id: Annotated[str, arg("From upload_video.", hint="upload_video takes the file, and gives it")]
    alt: Annotated[str | None, arg(long=True)] = None
    captions: Annotated[list[CaptionsInput] | None, arg(maximum=MAX_CAPTIONS)] = None

    def check(self, argument: str) -> None:
        seen = set()
        for n, each in enumerate(self.captions or ()):
            each.check(f"{argument}.captions[{n}]")
            if each.language.lower() in seen:
                raise invalid(f"{argument}.captions[{n}].lang", "is that of earlier captions")
            seen.add(each.language.lower())


@frozen
class PreparedVideo:
    """
    A video as a post asks for it, with its captions by language.

    It knows nothing of the job, which may be forgotten before the post is repeated.
    """

    id: str
    alt: str
    captions: dict[str, Blob]

    @property
    def asked(self) -> Json:
        """Its part of a fingerprint, which may never change."""
        digests = {lang: hashlib.sha256(it.data).hexdigest() for lang, it in self.captions.items()}
        return {"id": self.id, "alt": self.alt, "captions": digests}


async def prepare_video(call: Call, given: VideoInput, argument: str) -> PreparedVideo:
    captions = {
        each.language: await load_captions(call, each, f"{argument}.captions[{n}]")
        for n, each in enumerate(given.captions or ())
    }
    return PreparedVideo(video_id(given.id), given.alt or "", captions)


def video_embed(network: Network, video: PreparedVideo, job: VideoJob, files: list[Json]) -> Json:
    """`files` are the references of its captions' blobs."""
    captions = zip(video.captions, files, strict=True)
    optional = {
        "alt": video.alt,
        "captions": [{"lang": lang, "file": file} for lang, file in captions],
        "presentation": "gif" if job.gif else None,
    }
    return {
        "$type": network.nsid("embed.video"),
        "video": job.blob,
        "aspectRatio": {"width": job.width, "height": job.height},
        **{name: value for name, value in optional.items() if value},
    }


@frozen
class VideoPreview:
    """A video as it would be shown. `captions` are their languages."""

    id: str
    alt: str
    width: int
    height: int
    gif: bool
    captions: list[str]


def video_preview(video: PreparedVideo, record: Json) -> VideoPreview:
    embed = child(record, "embed")
    media = child(embed, "media") or embed
    shape, gif = media["aspectRatio"], media.get("presentation") == "gif"
    languages = [each["lang"] for each in children(media, "captions")]
    return VideoPreview(video.id, video.alt, shape["width"], shape["height"], gif, languages)


def video_text(video: VideoPreview) -> Text:
    languages = join(" ", map(identifier, video.captions))
    parts = [
        say("video {}, {}x{}", identifier(video.id), video.width, video.height),
        say("shown as a GIF") if video.gif else None,
        say("captions: {}", languages) if video.captions else None,
        say("alt: {}", video.alt) if video.alt else say("no alt text"),
    ]
    return join(", ", parts)
