from base64 import b64decode
from io import BytesIO

from PIL import Image
from twisted.web.server import NOT_DONE_YET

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
