"""
Wishes: unknown arguments that a write cannot ignore.

Each asks for a change in what is published, when, where or to whom, under a name that models
know from other tools. `judging` matches names and values in their `plain` form.
"""

import re
from collections.abc import Collection

from attrs import evolve, field, frozen

_POSTS = frozenset({"post", "reply", "post_thread"})
_SHARES = _POSTS | {"repost"}
_LISTS = frozenset({"create_list", "update_list", "create_starter_pack", "update_starter_pack"})
_PAGES = _LISTS | {"update_profile", "set_status"}
_GATED = _SHARES | {"set_post_interactions"}
_PUBLIC = _GATED | _PAGES | {"like", "follow", "block", "block_list", "add_to_list", "pin_post"}
_MESSAGE = frozenset({"send_message"})
_WRITTEN = _POSTS | _MESSAGE
SEEN = _PUBLIC | _MESSAGE

_NO = "false|0|00|no|off|none|never"
_YES = "true|1|yes|on"
_ANYONE = "public|everyone|everybody|anyone|anybody|all|open|default"
_NOW = "now|rightnow|immediate(ly)?|asap|0[a-z]+"


def _pattern(text: str | re.Pattern[str]) -> re.Pattern[str]:
    return re.compile(text, re.VERBOSE) if isinstance(text, str) else text


@frozen
class Wish:
    """
    One thing that callers ask for, and what to tell them.

    They are sent to the first of `arguments` that the tool has, or else told `otherwise`.
    """

    what: str
    names: re.Pattern[str] = field(converter=_pattern)
    otherwise: str
    arguments: tuple[str, ...] = ()
    # Every write, if None.
    tools: Collection[str] | None = None
    # The values that ask for what happens anyway.
    harmless: str = _NO
    # For a name that could mean anything, the only values that make it this wish.
    only: str | None = None
    # A value is also harmless if the post's text holds it after this sign.
    sign: str | None = None


_NO_PREVIEW = (
    "this tool has none, and acts at once. "
    "Only post, reply, post_thread and send_message take dry_run"
)
_NO_DRAFT = "use save_draft, which publishes nothing"
_NO_TIME = "a write takes effect at once, so call at that time, without it"
_IN_PRIVATE = "a private message needs send_message, if this connection lists it"
_NO_AUDIENCE = f"all that this tool writes is public, and there are no private posts; {_IN_PRIVATE}"
_NO_RULE = "the first post of a thread sets that, through post or set_post_interactions"
_NO_QUOTE = "to add to a post that you share, use post with quote"
_NO_PICTURE = "this tool takes no picture"
# Objects that hold more arguments.
WRAPPERS = "options|opts|params|parameters|settings|config|extras?|args|arguments|kwargs|flags"
_MODES = "mode|status|state|action|type|kind|(post|publish|run)(type|status|mode)"
_ACTS = "publish|post|send|submit|commit|execute|apply"

ACCOUNT = Wish(
    "another account",
    """(as|from|post(as|from)|act(ing)?as|onbehalfof)(account|user|handle|did)?
    | account(id|name)? | identity""",
    "a connection acts only as its own account, under the handle that it has",
    harmless=f"{_NO}|me|self|own|default|current",
)
NETWORK = Wish(
    "another network",
    "(target)?(platform|network|destination|channel|instance)s?|crosspost.*|postto|publishto",
    "it writes to this account's network alone",
    tools=SEEN,
    harmless=f"{_NO}|default|bsky|bskyapp|bskysocial|atproto",
)
TIME = Wish(
    "a time",
    """.*schedul.* | when | at | time | date | datetime | timestamp | later | delay.* | defer.*
    | (addto)?queued? | cron | repeat | recurr.* | backdate.* | notbefore | embargo.*
    | wait(until|for) | (publish|post|send)(in|after)(seconds|minutes|hours|days)
    | (publish|post|send|run|release|deliver|start|create|execute|due|golive)(e?d|s|ing)?
      (at|on|after|in|time|date|datetime|later)(utc|iso|ms)?""",
    _NO_TIME,
    ("seen_at",),
    harmless=f"{_NO}|{_NOW}",
)
# The first whose name fits decides.
WISHES = (
    Wish(
        "a preview",
        r"""(is|as)?(dry(run)?|preview|simulat(e|ion)|test(run)?|sandbox|noop|whatif|pretend|mock)
          (only|mode)? | (validate|validation|check|verify|plan)only
        | (no|dont|donot|skip)(publish|post|send) | (requires?|needs?)(approval|confirmation|review)
        | .*dryrun.*""",
        _NO_PREVIEW,
        ("dry_run",),
    ),
    Wish(
        "a preview",
        f"{_MODES}|{WRAPPERS}",
        _NO_PREVIEW,
        ("dry_run",),
        only="dry(run)?|preview|test|simulate",
    ),
    Wish("a draft", "(is|as|save|saveas)?draft(only|mode)?", _NO_DRAFT, tools=_PUBLIC),
    Wish("a draft", _MODES, _NO_DRAFT, tools=_PUBLIC, only="draft|pending|unpublished"),
    Wish("a draft", "(is|as|save|saveas)?draft(only|mode)?", "", ("dry_run",), _MESSAGE),
    Wish("a draft", _MODES, "", ("dry_run",), _MESSAGE, only="draft|pending|unsent"),
    Wish("a time", _MODES, _NO_TIME, only="scheduled?|queued?|later"),
    Wish("an audience", _MODES, _NO_AUDIENCE, tools=_PUBLIC, only="private|unlisted|direct|dm"),
    # Under these names it is `false` that asks for something.
    Wish(
        "it to be held back",
        f"(should|auto)?({_ACTS}|published|confirm(ed)?)(now|immediately)?|immediate(ly)?",
        "leave it out only if this is to happen now",
        ("dry_run",),
        SEEN,
        only=f"{_NO}|later|draft",
    ),
    TIME,
    Wish(
        "an end",
        "expir.*|ttl.*|duration.*|until|(auto)?delete(at|after|in).*|autodelete|ephemeral|ends?at",
        "what this tool does lasts until it is undone",
        ("duration_minutes", "expires_at"),
        SEEN | {"mute", "mute_word", "mute_thread", "mute_list"},
        f"{_NO}|forever|permanent|indefinite",
    ),
    Wish("an audience", "(is)?(public|listed|visible)", _NO_AUDIENCE, tools=_PUBLIC, harmless=_YES),
    Wish(
        "an audience",
        """.*visibility | audience.* | privacy.* | visibleto | scope | circle.* | community(id)?
        | (is)?(private|unlisted|hidden|secret|protected|direct|dm) | directmessage.* | nullcast
        | (local|followers?|friends|mutuals|members|subscribers)only | forsuperfollowersonly""",
        _NO_AUDIENCE,
        tools=_PUBLIC,
        # Visible to "none" may well mean to nobody.
        harmless=f"false|0|no|off|{_ANYONE}",
    ),
    Wish(
        "a recipient",
        "to|cc|bcc|recipients?|sendto|to(user|handle|did)|(convo|chat)id|mentions?|taggedusers?",
        f"to address someone in public, put their @handle in text; {_IN_PRIVATE}",
        tools=_SHARES,
        harmless=f"{_NO}|{_ANYONE}",
        sign="@",
    ),
    Wish(
        "a recipient",
        "to|cc|bcc|recipients?|sendto|(to)?(user(name)?|handle|did)s?|actors|members|participants",
        "",
        ("actor", "conversation"),
        _MESSAGE,
    ),
    Wish(
        "a conversation",
        "(convo|conversation|chat|group|thread|room)(id)?",
        "",
        ("conversation",),
        _MESSAGE,
    ),
    Wish(
        "a message to answer",
        """(in)?(reply|replying|response|respond|answer)(to.*|id)? | parent.*
        | (quoted?)?messageid""",
        "",
        ("reply_to",),
        _MESSAGE,
    ),
    Wish(
        "a shared post",
        "(quot(ed?|ing)|shared?|embed(ded)?)(post|record)?(uri|url)?|post(uri|url|id)|record|uri",
        "",
        ("post",),
        _MESSAGE,
    ),
    Wish("a link", "(link|card).*|urls?|href", "write it in text", tools=_MESSAGE),
    ACCOUNT,
    # Elsewhere, these name whoever is answered, followed or listed.
    evolve(
        ACCOUNT,
        names="identifier|repo|author|actor|handle|did|user(name)?",
        tools={"post", "post_thread", "update_profile", "set_status"},
    ),
    NETWORK,
    Wish(
        "a limit on replies",
        """(disable|no|block|lock|close|limit|restrict)(replies|reply|comments)
        | (replies|reply|comments)(disabled|off|locked)""",
        _NO_RULE,
        ("reply_rule",),
        _GATED,
    ),
    Wish(
        "a limit on replies",
        "(allow|enable|can)(replies|reply|comments)|(replies|comments)(allowed|enabled)?",
        _NO_RULE,
        ("reply_rule",),
        _GATED,
        f"{_YES}|{_ANYONE}",
    ),
    Wish(
        "a limit on replies",
        """threadgate.* | who(can|may)(reply|comment) | allow | allowedrepl.* | interaction.*
        | reply(rule|control|setting|gate|polic|permission|restriction|audience|allow).*""",
        _NO_RULE,
        ("reply_rule",),
        _GATED,
        f"false|0|{_ANYONE}",
    ),
    Wish(
        "a limit on quotes",
        """(allow|enable|can)(quotes?|quoting|quoteposts|embedding) | quotable | quotes
        | quot(es|ing)(allowed|enabled)""",
        "use set_post_interactions",
        ("quotes",),
        _GATED,
        f"{_YES}|{_ANYONE}|allowed",
    ),
    Wish(
        "a limit on quotes",
        """postgate.* | (disable|no|block)(quotes?|quoting|quoteposts|embedding) | embeddingrules
        | quot(es?|ing)disabled""",
        "use set_post_interactions",
        ("quotes",),
        _GATED,
        f"{_NO}|{_ANYONE}|allowed",
    ),
    Wish(
        "a limit on quotes",
        "quot(es?|ing)(control|settings?|(approval)?policy|rules?)|who(can|may)quote",
        "use set_post_interactions",
        ("quotes",),
        _GATED,
        f"false|0|{_ANYONE}|allowed",
    ),
    Wish(
        "a parent",
        """(in)?(reply|replying|response|respond|answer)to.* | (reply|thread)?(parent|root).*
        | (is)?reply(uri|url|id|cid|ref|post)? | (thread|conversation)(uri|url|id)
        | (post|tweet|status)(uri|id) | uri""",
        "to answer a post, use the tool reply, with that post as uri",
        ("reply_to", "uri"),
        _POSTS,
    ),
    Wish(
        "a quote",
        """quot(ed?|ing)(post|tweet|status|record|of)?(uri|url|id|cid)?
        | embed(ded)?(post|record|uri).* | record""",
        _NO_QUOTE,
        ("quote",),
        _SHARES,
    ),
    Wish(
        "several posts",
        "(is|as|auto)?(thread|split)|posts|parts|tweets|texts|threadposts",
        "use post_thread",
        ("posts",),
        _POSTS,
    ),
    Wish("other words", "text|comment(ary)?|content|message|body", _NO_QUOTE, tools={"repost"}),
    Wish(
        "other words",
        "text|content|message|body|caption|title|subject",
        "",
        ("text",),
        _WRITTEN,
    ),
    Wish("a poll", "poll.*|choices", "there are no polls", tools=_SHARES | _MESSAGE),
    Wish(
        "a place",
        "geo.*|location|place(id)?|lat(itude)?|lon(gitude)?|coordinates",
        "there is no field for one; say it in words",
        tools=_SHARES | _PAGES,
    ),
    Wish(
        "a video or sound",
        "(video|audio|gif|movie).*",
        "this tool takes none",
        ("video",),
        _SHARES | _PAGES | _MESSAGE,
    ),
    Wish("captions", "(closed)?captions|subtitles?|subs|vtt|srt", "", ("captions",), _POSTS),
    Wish("alt text", "(image|img|media|photo)?alt(s|texts?)?", _NO_PICTURE, ("alt",), _POSTS),
    Wish(
        "a picture's removal",
        "(remove|delete|clear|unset|no)(avatar|banner|pictures?|images?)",
        "",
        ("remove",),
        {"update_profile"},
    ),
    Wish("a banner", "(banner|header|cover).*", _NO_PICTURE, ("banner",), {"update_profile"}),
    Wish(
        "a link card",
        "(link|card|external|website|og).*|urls?|href|(embed|attachment)(url|link|external)",
        _NO_QUOTE,
        ("link",),
        _SHARES,
    ),
    Wish("a card's picture", "thumb(nail)?.*", _NO_PICTURE, ("thumb",), _SHARES | {"set_status"}),
    Wish(
        "an attachment",
        """(image|img|photo|picture|pic|media|attach|file|blob|upload|avatar|icon|embed)
           (s|ments?)? (ids?|urls?|uris?|paths?|files?|src|data|base64|b64|blobs?|images?|\\d){0,2}
        | profile(image|picture|photo|pic).*""",
        _NO_PICTURE,
        ("images", "avatar"),
        _SHARES | _PAGES | _MESSAGE,
    ),
    Wish(
        "a content warning",
        """(is|possibly|mark)?(sensitive|nsfw|adult)(content|media)? | cw | spoiler.*
        | (content|trigger)warnings? | (self|content)?labels?""",
        "this tool takes none",
        ("labels",),
        _SHARES | _MESSAGE,
    ),
    Wish("a language", "lang(uage)?(code)?s?|locale", "", ("langs",), _POSTS),
    Wish("tags", "(hash)?tags?", "write each in text, as #tag", ("tags",), _POSTS, sign="#"),
    Wish(
        "formatting",
        "facets|entities|rich(text)?|markdown|html",
        "links, @handles and #tags in text become live by themselves",
        ("rich",),
        _WRITTEN,
    ),
    Wish(
        "formatting", "format|contenttype|parsemode", "", ("rich",), _WRITTEN, only=".*markdown.*"
    ),
    Wish("short links", "shorten(links|urls)?", "", ("shorten_links",), _POSTS),
    Wish(
        "protection from a repeat",
        "(idempoten|dedup).*",
        "",
        ("idempotency_key",),
        _WRITTEN,
    ),
    Wish("a pin", "pin(ned)?(toprofile)?", "post it, then use pin_post", tools=_POSTS),
    Wish("a description", "bio|about|summary|desc", "", ("description",), _PAGES),
    Wish("a name", "(full|nick)?name", "", ("display_name",), {"update_profile"}),
    Wish(
        "members",
        "members|actors|users|accounts|handles|dids",
        "use add_to_list",
        ("actors",),
        _LISTS,
    ),
)
