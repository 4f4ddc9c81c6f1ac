"""Labels, reports, and muting more than one account."""

from at_mcp.toolkit.declaration import Family
from at_mcp.tools.moderation import labelers, muting, reports

FAMILY = Family(
    "moderation",
    [
        labelers.get_labelers,
        labelers.subscribe_labeler,
        labelers.unsubscribe_labeler,
        labelers.set_label_visibility,
        muting.get_moderation_lists,
        muting.mute_list,
        muting.unmute_list,
        muting.block_list,
        muting.unblock_list,
        muting.mute_word,
        muting.unmute_word,
        reports.report,
        muting.mute_thread,
        muting.unmute_thread,
    ],
)
