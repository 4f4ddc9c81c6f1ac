"""
The format of an event: what the outbox stores, a webhook is sent and an inbox reads back.

An event is made from views, but has only the fields named here. Add one on purpose, with its
line in the manual; events already queued will lack it. Never remove or rename one.
"""

from typing import Any, TypeAlias

from at_mcp import codec
from at_mcp.syntax import Json

# Each field's name, with its own fields if it is an object or a list of objects.
_Fields: TypeAlias = "dict[str, _Fields | None]"


def _fields(plain: str, **nested: _Fields) -> _Fields:
    return {**dict.fromkeys(plain.split()), **nested}


_LABEL = _fields("val src neg exp uri")
_AUTHORED = _fields(
    "uri cid created_at indexed_at author author_did display_name",
    labels=_LABEL,
    author_labels=_LABEL,
    author_verification=_fields("verified trusted_verifier"),
    author_status=_fields("live url title expires_at"),
    author_viewer=_fields(
        "following followed_by blocking blocking_by_list blocked_by muted muted_by_list"
    ),
)
_CONTENT = _fields(
    "text raw_text langs tags web_url embed_type unsupported_embed abridged",
    facets=_fields("type text uri did tag"),
    images=_fields("alt thumb fullsize blob_cid mime_type size availability"),
    link=_fields("uri title description thumb publication author published_at reading_minutes"),
    video=_fields("alt thumbnail playlist"),
)
_QUOTE = _fields(
    "status kind record_type nested_uri name description creator creator_did"
    " like_count repost_count reply_count quote_count"
)
_FROM_EITHER = _fields(
    "source kind matched_did inbound? subject_uri reply_parent_uri reply_root_uri"
    " thread_root_uri thread_parent_uri",
    network=_fields("name label"),
    quote=_AUTHORED | _CONTENT | _QUOTE,
)
_FROM_NOTIFICATIONS = _fields("reason subject_post_uri", starter_pack=_fields("uri name"))
_FROM_THE_STREAM = _fields("reasons did collection rkey operation time_us reply_parent_cid")
_EVENT = _AUTHORED | _CONTENT | _FROM_EITHER | _FROM_NOTIFICATIONS | _FROM_THE_STREAM


def event_body(fields: Json) -> bytes:
    return codec.encode(_only(fields, _EVENT))


def _only(value: Any, fields: "_Fields | None") -> Any:
    if fields is None or value is None:
        return value
    if isinstance(value, list):
        return [_only(each, fields) for each in value]
    return {name: _only(each, fields[name]) for name, each in value.items() if name in fields}
