"""Galleries, phone pictures, the media directory and a post's extra tags."""

from attrs import evolve
from PIL import Image
from pillow_heif import from_pillow

from at_mcp.accounts.grants import Grant
from at_mcp.protocol.network import load_network
from at_mcp.service import CATALOGUE
from support.pictures import as_data, encoded, swatch
from support.repository import checked


def posts(agent):
    return [record["value"] for record in checked(agent.person, "feed.post")]


async def test_five_to_ten_pictures_are_a_gallery(rig, agent, bob):
    images = [swatch(size=(8 + n, 4)) | {"alt": f"Cup {n}"} for n in range(10)]
    quoted = bob.post("hello")["uri"]
    await agent.call("post", text="", images=images[:4])
    five = await agent.call("post", text="", images=images[:5], quote=quoted)
    ten = await agent.call("post", text="", images=images)
    rig.network.settle()

    assert posts(agent)[0]["embed"]["$type"] == "app.bsky.embed.images"
    views = bob.query("app.bsky.feed.getPosts", uris=[five["uri"], ten["uri"]])["posts"]
    assert len(views[0]["embed"]["media"]["items"]) == 5
    shown = [(each["alt"], each["aspectRatio"]["width"]) for each in views[1]["embed"]["items"]]
    assert shown == [(f"Cup {n}", 8 + n) for n in range(10)]
    refusal = await agent.refused("invalid_image", "post", text="", images=[*images, swatch()])
    assert "10 at most" in refusal.text and "post_thread" in refusal.text
    assert "base64" not in refusal.text

    await rig.daemon.operations.ask("limits", name="agent", changes={"require_alt": True})
    await agent.refused(
        "limit_refused", "post", text="", images=[*images[:5], swatch() | {"alt": ""}]
    )


def test_a_network_without_galleries_takes_four():
    bluesky = load_network("bluesky")
    without = evolve(bluesky, not_served=frozenset({"embed.gallery"}))
    for network, most in ((bluesky, 10), (without, 4)):
        [entry] = CATALOGUE.listing(network, Grant.trusted("test"), "text", "post")
        assert entry["inputSchema"]["properties"]["images"]["description"] == f"Up to {most}."
        assert network.post_pictures == most


async def test_the_media_directory_is_named_and_holds_a_phone_s_picture(rig, tmp_path):
    media = tmp_path / "{media}"
    media.mkdir()
    from_pillow(Image.new("RGB", (80, 64), "red")).save(media / "IMG_1.HEIC")
    agent = await rig.agent(media_dir=media)

    images = (await agent.tools())["post"]["inputSchema"]["properties"]["images"]
    assert str(media) in images["items"]["properties"]["path"]["description"]
    absent = [{"path": "absent", "alt": ""}]
    assert (
        str(media)
        in (await agent.refused("media_path_refused", "post", text="", images=absent)).text
    )
    receipt = await agent.call("post", text="", images=[{"path": "IMG_1.HEIC", "alt": "Red"}])

    [picture] = posts(agent)[0]["embed"]["images"]
    assert picture["image"]["mimeType"] == "image/jpeg" and receipt["warning"] is None
    assert picture["aspectRatio"] == {"width": 80, "height": 64}


async def test_advice_fits_its_fault_and_an_animation_is_warned_of(agent):
    red, blue = (Image.new("RGB", (8, 8), colour) for colour in ("red", "blue"))
    for code, picture, advice in [
        ("media_dir_unset", {"path": "a.png"}, "set AT_MCP_MEDIA_DIR"),
        ("invalid_image", as_data(b"<svg/>"), "Convert it"),
        ("invalid_image", as_data(encoded(red)[:45]), "whole copy"),
        ("invalid_image", as_data(encoded(Image.new("F", (4, 4)), "TIFF")), "8 or 16 bits"),
        ("invalid_image", {"data": "not base64!"}, "as a path"),
    ]:
        refusal = await agent.refused(code, "post", text="", images=[picture | {"alt": ""}])
        assert advice in refusal.text

    moving = as_data(encoded(red, "GIF", save_all=True, append_images=[blue])) | {"alt": ""}
    for dry_run in (True, False):
        receipt = await agent.call("post", text="", images=[swatch(), moving], dry_run=dry_run)
        assert "images[1]" in receipt["warning"] and "upload_video" in receipt["warning"]


async def test_extra_tags_are_read_as_typed_and_count_towards_a_repeat(rig, agent):
    tags = [" #Tea", "cake, #scones #jam", "tea", "", "#green"]
    assert "scones" in (await agent.call("post", text="#green!", tags=tags, dry_run=True)).text
    await agent.call("post", text="#green!", tags=tags)
    await agent.call("post", text="#green!", tags=["green"])
    tagged, plain = posts(agent)
    assert tagged["tags"] == ["Tea", "cake", "scones", "jam"] and "tags" not in plain

    keyed = {"text": "#a", "idempotency_key": "k"}
    await agent.call("post", **keyed, tags=["b"])
    assert (await agent.call("post", **keyed, tags=["#a", "#b"]))["unchanged"]
    await agent.refused("idempotency_key_reused", "post", **keyed, tags=["c"])
    for bad in (list("abcdefghi"), ["a" * 65], ["two words"]):
        refusal = await agent.refused(
            "invalid_arguments", "post_thread", posts=[{"text": "x", "tags": bad}]
        )
        assert refusal["argument"] == "posts[0].tags"
