"""Posts, and who may answer them."""

from at_mcp.toolkit.declaration import Family
from at_mcp.tools.posting import posts, rules, uploads

FAMILY = Family(
    "posting",
    [
        posts.post,
        posts.reply,
        posts.post_thread,
        uploads.upload_video,
        posts.delete_post,
        rules.set_post_interactions,
        rules.hide_reply,
        rules.unhide_reply,
        rules.detach_quote,
        rules.reattach_quote,
    ],
)
