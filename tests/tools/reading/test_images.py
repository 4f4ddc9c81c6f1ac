import json
from base64 import b64decode
from io import BytesIO

import pytest
from PIL import Image
from twisted.web.server import NOT_DONE_YET

from support.pictures import encoded, noise
from support.posts import new_uris, post_view
from support.proxy import answer
from support.timing import pause, until
from support.web import LocalServer


def png():
    Image.new("RGB", (8, 8), "red").save(file := BytesIO(), "PNG")
    return file.getvalue()


async def test_a_post_s_pictures_come_as_image_content_and_nothing_structured(reader, network, bob):
    images = [{"image": bob.upload(png()), "alt": "A red square"}]
    post = bob.post("look", embed={"$type": "app.bsky.embed.images", "images": images})
    bare, gone = bob.post("no pictures"), bob.post("gone")
    bob.delete(gone["uri"])
    network.settle()

    result = await reader.call("get_post_images", uri=post["uri"])

    _, picture = result.content
    shown = Image.open(BytesIO(b64decode(picture.data)))
    assert shown.get_format_mimetype() == picture.mime_type
    assert shown.convert("RGB").getpixel((0, 0))[0] > 240
    assert result.data is None and 'image 1: attached; alt text: "A red square"' in result.text
    assert (await reader.call("get_post_images", uri=bare["uri"])).text.endswith(": 0")
    await reader.refused("post_not_found", "get_post_images", uri=gone["uri"])


async def test_each_picture_that_fails_is_named_and_the_rest_still_come(rig, bystander):
    rig.configure(image_max_bytes=len(png()) + 10)
    rig.add(person=bystander)
    await rig.start()
    agent = await rig.client()
    requests = []

    def serve(request):
        requests.append(request)
        if request.path == b"/moved":
            request.redirect(b"/target")
        elif request.path == b"/slow":
            request.write(png()[:10])
            return NOT_DONE_YET
        return {b"/large": png() * 2, b"/page": b"<html>"}.get(request.path, png())

    server = LocalServer(serve)
    rig.cleanup.push_async_callback(server.close)
    paths = ["moved", "large", "page", "slow", *["good"] * 5]
    urls = [*(f"{server.url}/{path}" for path in paths), f"ftp://127.0.0.1:{server.port}/", None]
    items = [{"fullsize": url, "alt": ""} for url in urls]
    view = post_view("p", embed={"$type": "app.bsky.embed.gallery#view", "items": items})
    rig.proxy.on("getPosts", answer(200, {"posts": [view]}))

    fetching = agent.attempt("get_post_images", uri=new_uris(bystander, 1)[0])
    await until(lambda: len(requests) == len(paths))
    await pause(0.3)
    rig.clock.skip(10)
    result = await fetching

    expected = ["302", "larger than", "not a JPEG", "in time", *["attached"] * 4]
    expected += ["is full", "unavailable", "no address"]
    for number, (line, words) in enumerate(
        zip(result.text.splitlines()[2:], expected, strict=True)
    ):
        assert line.startswith(f"image {number + 1}: ") and words in line
    assert [each.mime_type for each in result.content[1:]] == ["image/png"] * 4
    assert len(requests) == len(paths)
    assert not any(request.getHeader("authorization") for request in requests)


async def showing(rig, bystander, files, embed, **settings):
    """The result for a post whose view `embed` makes from the addresses of `files`."""
    rig.configure(**settings)
    rig.add(person=bystander)
    await rig.start()
    server = LocalServer(lambda request: files[int(request.path[1:])])
    rig.cleanup.push_async_callback(server.close)
    view = post_view("p", **embed([f"{server.url}/{n}" for n in range(len(files))]))
    rig.proxy.on("getPosts", answer(200, {"posts": [view]}))
    return await (await rig.client()).call("get_post_images", uri=new_uris(bystander, 1)[0])


def gallery(urls):
    items = [{"fullsize": url, "alt": "é" * 300} for url in urls]
    return {"embed": {"$type": "app.bsky.embed.gallery#view", "items": items}}


@pytest.mark.parametrize("bound", [None, 50_000, 2_000_000])
async def test_photographs_shrink_until_the_whole_result_fits(rig, bystander, bound):
    photo = encoded(noise("RGB", (1000, 750)), "JPEG", quality=90)
    settings = {"result_bytes": bound} if bound else {}

    result = await showing(rig, bystander, [*[photo] * 4, png()], gallery, **settings)

    size = len(json.dumps([each.model_dump(exclude_none=True) for each in result.content]))
    most = min(bound or 900_000, 900_000)
    assert most / 4 < size < most
    *photos, small = (b64decode(each.data) for each in result.content[1:])
    shapes = [Image.open(BytesIO(each)).size for each in photos]
    assert [width / height for width, height in shapes] == [pytest.approx(4 / 3, 0.02)] * 4
    assert small == png()


async def test_a_picture_that_cannot_be_shrunk_is_named(rig, bystander):
    vast = encoded(Image.new("1", (5000, 5000))) + bytes(1_000_000)
    result = await showing(rig, bystander, [vast, png()[:40] * 25_000, png()], gallery)
    _, _, first, second, _ = result.text.splitlines()
    assert "megapixels" in first and "cannot be shrunk" in second and len(result.content) == 2


def video(urls):
    return {"embed": {"$type": "app.bsky.embed.video#view", "thumbnail": urls[0], "alt": "Tea"}}


def card(urls):
    external = {"uri": "https://example.com", "title": "Tea", "thumb": urls[0]}
    return {"embed": {"$type": "app.bsky.embed.external#view", "external": external}}


@pytest.mark.parametrize(("embed", "name"), [(video, "video poster"), (card, "card picture")])
async def test_a_video_s_poster_and_a_card_s_picture_are_shown(rig, bystander, embed, name):
    result = await showing(rig, bystander, [png()], embed)
    assert f"{name}: attached" in result.text and '"Tea"' in result.text
    assert b64decode(result.content[1].data) == png()


async def test_an_address_that_the_author_wrote_in_the_record_is_not_fetched(rig, bystander):
    result = await showing(rig, bystander, [png()], lambda urls: {"record": card(urls)})
    assert "no address" in result.text and len(result.content) == 1


@pytest.mark.parametrize(
    ("embed", "path", "state", "asked"),
    [
        (video, "cdn", "attached", 1),
        (video, "again", "302", 1),
        (video, "elsewhere", "302", 0),
        (card, "cdn", "302", 0),
    ],
)
async def test_only_a_poster_follows_a_redirect_once_and_to_the_video_cdn(
    rig, bystander, embed, path, state, asked
):
    requests = []

    def serve(request):
        targets = {
            b"/cdn": f"{cdn.url}/poster",
            b"/again": f"{cdn.url}/cdn",
            b"/elsewhere": f"{first.url}/poster",
        }
        requests.append(request)
        if request.path in targets:
            request.redirect(targets[request.path].encode())
        return png()

    first, cdn = LocalServer(serve), LocalServer(serve)
    for server in (first, cdn):
        rig.cleanup.push_async_callback(server.close)
    rig.describe_network(video_cdn=cdn.url)

    result = await showing(rig, bystander, [], lambda urls: embed([f"{first.url}/{path}"]))

    assert state in result.text.splitlines()[-1] and len(requests) == 1 + asked
