"""An account's last days by kind of action: stacked bars, and the same figures as a table."""

from collections import Counter
from collections.abc import Callable, Mapping
from datetime import date
from itertools import count

from twisted.web.template import Flattenable, Tag, tags

from at_mcp.admin.console.layout import labelled, long_day, short_day
from at_mcp.admin.wording import counted
from at_mcp.store.activity import KINDS as WRITES

DAYS = 30
# The stylesheet has a colour for each.
KINDS = (*WRITES, "refused")
# In pixels. Widths are percentages, so the bars stretch with the page and the labels do not.
_TOP, _FLOOR, _HEIGHT = 10, 140, 162

Days = Mapping[date, Counter[str]]


def chart(days: Days, link: Callable[[date], str], chosen: str) -> Flattenable:
    """`days` has every day to draw, oldest first, and `link` gives the page of one."""
    totals = sum(days.values(), Counter[str]())
    if not totals:
        return tags.p("Nothing was written.", class_="faint")
    kinds = [kind for kind in KINDS if totals[kind]]
    busiest = max(days, key=lambda day: days[day].total())
    top = _round_up(days[busiest].total())
    width = 100 / len(days)
    picture = Tag("svg")(
        [_rule(value, top) for value in (0, top // 2, top)],
        [
            tags.a(
                tags.title(f"{long_day(day)}: {in_words(days[day])}"),
                _bar(days[day], top, place * width, width, chosen == day.isoformat()),
                href=link(day),
                # The table has the same links, for the keyboard.
                tabindex="-1",
            )
            for place, day in enumerate(days)
            if days[day]
        ],
        [
            _label(short_day(day), f"{(place + 0.5) * width:.2f}%", _HEIGHT - 4, "middle")
            for place, day in enumerate(days)
            if (len(days) - 1 - place) % 7 == 0
        ],
        role="img",
        width="100%",
        height=str(_HEIGHT),
    )
    summary = (
        f"{counted(totals.total(), 'action')} in {len(days)} days: {in_words(totals)}. "
        f"The busiest day was {long_day(busiest)}, with {days[busiest].total()}."
    )
    legend = [
        tags.li(f"{kind.title()} ", tags.b(f"{totals[kind]:,}"), class_=kind) for kind in kinds
    ]
    return [
        tags.div(labelled(picture, summary), class_="chart"),
        tags.ul(legend, class_="legend"),
        tags.details(tags.summary("As a table"), _table(days, kinds, link)),
    ]


def _round_up(most: int) -> int:
    """The top of the scale: a round number whose half is whole."""
    tops = (
        step * int(10**power) for power in count() for step in (4, 6, 8, 10, 12, 16, 20, 24, 30)
    )
    return next(top for top in tops if top >= most)


def _height(value: int, top: int) -> float:
    return (_FLOOR - _TOP) * value / top


def _rule(value: int, top: int) -> list[Tag]:
    y = _FLOOR - _height(value, top)
    line = Tag("line")(x1="0", x2="100%", y1=f"{y:.1f}", y2=f"{y:.1f}")
    return [line, _label(str(value), "-6", y + 4, "end")]


def _label(text: str, x: str, y: float, anchor: str) -> Tag:
    return Tag("text")(text, x=x, y=f"{y:.1f}")(**{"text-anchor": anchor})


def _bar(counts: Counter[str], top: int, left: float, width: float, chosen: bool) -> list[Tag]:
    def box(y: float, height: float, margin: float, name: str) -> Tag:
        across = {"x": f"{left + margin:.2f}%", "width": f"{width - 2 * margin:.2f}%"}
        return Tag("rect")(**across, y=f"{y:.1f}", height=f"{height:.1f}", class_=name)

    boxes, y = [box(_TOP, _FLOOR - _TOP, 0, "day chosen" if chosen else "day")], float(_FLOOR)
    for kind in filter(counts.get, KINDS):
        # One action still shows beside a day of thousands.
        height = max(_height(counts[kind], top), 1)
        y -= height
        boxes.append(box(y, height, width / 7, kind))
    return boxes


def in_words(counts: Counter[str]) -> str:
    return ", ".join(
        counted(counts[kind], kind[:-1]) if kind.endswith("s") else f"{counts[kind]:,} {kind}"
        for kind in KINDS
        if counts[kind]
    )


def _table(days: Days, kinds: list[str], link: Callable[[date], str]) -> Tag:
    rows = [
        tags.tr(
            tags.th(tags.a(short_day(day), href=link(day)), scope="row"),
            [tags.td(str(days[day][kind])) for kind in kinds],
        )
        for day in sorted(days, reverse=True)
        if days[day]
    ]
    head = tags.tr([tags.th(heading.title(), scope="col") for heading in ("Day", *kinds)])
    return tags.div(tags.table(tags.thead(head), tags.tbody(rows)), class_="figures")
