"""The manual points only at what exists, and its map leaves nothing out."""

import re
from pathlib import Path

CHECKOUT = Path(__file__).parents[1]
SOURCE = CHECKOUT / "at_mcp"
DOCS = CHECKOUT / "docs"
README, DECISIONS = CHECKOUT / "README.md", CHECKOUT / "decisions.md"
PAGES = [README, DECISIONS, *sorted(DOCS.glob("*.md"))]
TREE = re.compile(r"```text\n(.*?)```", re.DOTALL)


def read(page):
    return page.read_text("utf-8")


def links():
    """Each link's page, the file that it leads to, and its heading there."""
    return [
        (page, (page.parent / path).resolve() if path else page, heading)
        for page in PAGES
        for path, heading in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", read(page))
    ]


def headings(page):
    titles = re.findall(r"^#+ (.+)", read(page).lower(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", title).replace(" ", "-") for title in titles}


def drawn_paths():
    """The architecture page's tree of modules, in which two spaces are one level."""
    [tree] = TREE.findall(read(DOCS / "architecture.md"))
    paths, parts = set(), []
    for indent, name in re.findall(r"^( *)(\S+)", tree, re.MULTILINE):
        parts[len(indent) // 2 :] = [name]
        paths.add(SOURCE.joinpath(*parts))
    return paths


def test_every_ruling_names_a_test_that_exists():
    cited = re.findall(r"`([\w/]+\.py)::(\w+)`", read(DECISIONS))

    assert cited
    sources = {path: read(CHECKOUT / "tests" / path) for path, _ in cited}
    assert [name for path, name in cited if f"def {name}(" not in sources[path]] == []


def test_every_link_leads_to_a_file_and_its_heading():
    assert [link for link in links() if not link[1].exists()] == []
    assert [link for link in links() if link[2] and link[2] not in headings(link[1])] == []


def test_the_readme_leads_to_every_page():
    reached = {target for page, target, _ in links() if page == README}

    assert set(PAGES) - reached == {README}


def test_every_path_that_the_manual_names_exists():
    pattern = r"[` ]((?:\w+/)*\w+\.py|(?<=`)(?:\w+/)+(?=`))(?![\w:])"
    named = {path for page in PAGES for path in re.findall(pattern, TREE.sub("", read(page)))}
    # The one folder named that is not the checkout's is in the state directory.
    missing = {
        path
        for path in named - {"stdio/"}
        if not any((root / path).exists() for root in (CHECKOUT, SOURCE, DOCS))
    }

    assert missing == set()
    assert {path for path in drawn_paths() if not path.exists()} == set()


def test_the_architecture_page_finds_every_module():
    """A family's folder is enough for what is in it, so a new tool needs no line there."""
    drawn = drawn_paths()
    families = {path for path in drawn if path.parent == SOURCE / "tools" and path.name != "shared"}
    modules = {path for path in SOURCE.rglob("*.py") if path.name != "__init__.py"}

    assert {path for path in modules - drawn if path.parent not in families} == set()
