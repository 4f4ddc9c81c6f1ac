"""Notifications, and what causes them."""

from at_mcp.toolkit.declaration import Family
from at_mcp.tools.notifications import reads, settings

FAMILY = Family(
    "notifications",
    [
        reads.get_notifications,
        reads.get_unread_count,
        settings.get_notification_settings,
        settings.set_notification_setting,
        settings.update_seen,
        settings.get_activity_subscriptions,
        settings.subscribe_to_activity,
    ],
)
