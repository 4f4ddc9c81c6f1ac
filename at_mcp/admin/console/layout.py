"""
What the console's pages are made of.

Every string is escaped as it is flattened. Nothing here, or in a page, is written as markup.
"""

import base64
import hashlib
import re
from collections.abc import Mapping
from datetime import date
from importlib.resources import files
from urllib.parse import quote, urlencode

from attrs import frozen
from twisted.web.template import Flattenable, Tag, flattenString, tags

from at_mcp import __version__
from at_mcp.admin.console.access import Session
from at_mcp.admin.operations import Operations
from at_mcp.admin.wording import moment
from at_mcp.errors import SetupError
from at_mcp.protocol.network import Network
from at_mcp.protocol.syntax import Json, format_time
from at_mcp.util.escaping import defuse, excerpt

_STYLE = files(__package__).joinpath("console.css").read_text("utf-8").encode()
STYLE_SOURCE = f"'sha256-{base64.b64encode(hashlib.sha256(_STYLE).digest()).decode()}'"


@frozen
class Visit:
    """One request in a session: the fields of its query or form, and what it may ask."""

    operations: Operations
    session: Session
    fields: Mapping[str, str]

    @property
    def network(self) -> Network:
        return self.operations.runtime.network

    @property
    def seconds(self) -> float:
        return self.operations.runtime.clock.seconds()

    def field(self, name: str) -> str:
        return self.fields.get(name, "").strip()

    def number(self, name: str) -> int | None:
        if not (text := self.field(name)):
            return None
        if not re.fullmatch("[0-9]{1,15}", text):
            raise SetupError(f"{name} must be a whole number, not {excerpt(text)}.")
        return int(text)

    def url(self, *parts: str, **query: object) -> str:
        """A page of this session. Empty fields are left out of its query."""
        path = "/".join(quote(part, safe="") for part in parts)
        given = urlencode({name: value for name, value in query.items() if value})
        return f"/{self.session.path}/{path}{'?' if given else ''}{given}"

    def form(self, parts: tuple[str, ...], *content: Flattenable, **fields: object) -> Tag:
        """A form that changes something, and so carries the session's token."""
        return tags.form(
            hidden(token=self.session.token, **fields),
            *content,
            method="post",
            action=self.url(*parts),
        )

    def choices(self, name: str, words: str, tone: str) -> Tag:
        """A form's button, and the way back to the account without it."""
        back = tags.a("Cancel", href=self.url("accounts", name), class_="button")
        return tags.div(tags.button(words, class_=tone), back, class_="buttons")

    def question(self, name: str, title: str, *content: Flattenable) -> Tag:
        """A page about one change to the account."""
        back = tags.p(tags.a(name, href=self.url("accounts", name)), class_="back")
        heading = tags.div(tags.h1(title), class_="title")
        return self.page(title, tags.div(back, heading, *content, class_="narrow"))

    def page(self, title: str, *content: Flattenable) -> Tag:
        notice, self.session.notice = self.session.notice, None
        return document(
            title,
            tags.a("Skip to the content", href="#content", class_="skip"),
            tags.header(
                tags.a("at-mcp", href=self.url(), class_="brand"),
                tags.span(self.network.label, class_="faint"),
                self.form(("leave",), tags.button("Sign out", class_="quiet")),
                class_="top",
            ),
            Tag("main")(
                tags.p(defuse(notice), role="status", class_="notice") if notice else "",
                *content,
                id="content",
            ),
            tags.footer(f"As of {moment(format_time(self.seconds))} · at-mcp {__version__}"),
        )


def document(title: str, *body: Flattenable) -> Tag:
    return tags.html(
        tags.head(
            tags.meta(charset="utf-8"),
            tags.meta(name="viewport", content="width=device-width, initial-scale=1"),
            tags.title(f"{defuse(title)} · at-mcp"),
            # Otherwise a browser asks for one, outside the session.
            tags.link(rel="icon", href="data:,"),
            tags.style(),
        ),
        tags.body(*body),
        lang="en",
    )


async def render(page: Tag) -> bytes:
    # The stylesheet goes in afterwards, since flattening would escape its selectors.
    html = await flattenString(None, page)
    return b"<!DOCTYPE html>" + html.replace(b"<style>", b"<style>" + _STYLE, 1)


def card(heading: str, *content: Flattenable, aside: Flattenable = "") -> Tag:
    anchor = heading.lower().replace(" ", "-")
    return tags.section(tags.header(tags.h2(heading), aside), *content, id=anchor, class_="card")


def hidden(**fields: object) -> list[Tag]:
    return [
        tags.input(type="hidden", name=name, value=str(value))
        for name, value in fields.items()
        if value
    ]


def labelled(tag: Tag, label: str) -> Tag:
    """`tag`, with a name for those who cannot see what it stands beside."""
    return tag(**{"aria-label": label})


def theirs(text: str) -> Tag:
    """Words that are not ours, kept from reordering those around them."""
    return tags.bdi(defuse(text))


def faint(*content: Flattenable) -> Tag:
    return tags.span(*content, class_="faint")


def badge(text: str, tone: str = "plain") -> Tag:
    return tags.span(text, class_=f"badge {tone}")


def gauge(label: str, usage: Json) -> Tag:
    used, limit = usage["used"], usage["limit"]
    spent = used >= limit
    bar = tags.progress(value=str(used), max=str(max(limit, 1)))
    return tags.span(
        labelled(bar, label), f"{used} of {limit}", class_="gauge spent" if spent else "gauge"
    )


def worded(name: str) -> str:
    """A key, tool or code as a heading."""
    return name.replace("_", " ").capitalize()


def short_day(day: date) -> str:
    return f"{day.day} {day:%b}"


def long_day(day: date) -> str:
    return f"{day:%A} {day.day} {day:%B}"
