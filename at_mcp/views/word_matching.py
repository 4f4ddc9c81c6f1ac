"""Which muted words a post holds, by the app's rules."""

import regex

from at_mcp.records.muted_words import MutedWord
from at_mcp.views.accounts import Byline
from at_mcp.views.content import Body

# Languages in which spaces do not mark where a word ends.
_UNSPACED = ("ja", "zh", "ko", "th", "vi")
_PUNCTUATION = regex.compile(r"\p{P}+")
_PHRASE = regex.compile(r"[\s\p{P}]")
_TRIMMED = regex.compile(r"[^\s\p{P}](?:\S*[^\s\p{P}])?")


def words_in(body: Body, author: Byline, muted: list[MutedWord]) -> list[str]:
    """In its text, tags, alt text or link card."""
    followed = author.author_viewer and author.author_viewer.following
    muted = [each for each in muted if not (each.expired or (each.only_non_followed and followed))]
    if not muted:
        return []
    passages = [body.raw_text, *(image.alt for image in body.images or ())]
    if body.link:
        passages += [body.link.title, body.link.description]
    text = "\n".join(filter(None, passages)).lower()
    tags = [*(body.tags or ()), *(facet.tag for facet in body.facets or () if facet.type == "tag")]
    lowered, spellings = {tag.lower() for tag in tags if tag}, _spellings(text)
    unspaced = (body.langs or [""])[0] in _UNSPACED

    def holds(word: str) -> bool:
        anywhere = unspaced or _is_one_unit(word) or _PHRASE.search(word)
        return word in spellings or bool(anywhere and word in text)

    return [
        each.value
        for each in muted
        if (word := each.value.lower())
        and (word in lowered or (not each.tags_only and holds(word)))
    ]


def _is_one_unit(word: str) -> bool:
    """The app counts in UTF-16, so to it most emoji are two characters."""
    return len(word) == 1 and word <= "\uffff"


def _spellings(text: str) -> set[str]:
    """`tea-time` is also `tea`, `time`, `teatime` and `tea time`; `and/or` is only itself."""
    found = set(_TRIMMED.findall(text))
    # All at once, since a long post may have thousands.
    compounds = "\n".join(word for word in found if not word.isalnum() and "/" not in word)
    spaced = _PUNCTUATION.sub(" ", compounds)
    forms = (spaced, spaced.replace(" ", ""), spaced.replace(" ", "\n"))
    return found.union(*(form.split("\n") for form in forms))
