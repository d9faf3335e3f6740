"""The manual's links lead somewhere, and its schema is the store's."""

import re
import runpy

import pytest
from helpers import ROOT
from markdown_it import MarkdownIt

PAGES = [*ROOT.glob("*.md"), *sorted((ROOT / "docs").rglob("*.md"))]


def parsed(page):
    return MarkdownIt().enable("table").parse(page.read_text(encoding="utf-8"))


def anchors(page):
    """As GitHub names them."""
    tokens = parsed(page)
    headings = [tokens[index + 1].content for index, token in enumerate(tokens) if token.type == "heading_open"]
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page):
    """The relative ones, each as a path and an anchor."""
    for token in (child for block in parsed(page) for child in block.children or ()):
        if (address := token.attrs.get("href") or token.attrs.get("src")) and ":" not in address:
            file, _, anchor = address.partition("#")
            yield (page.parent / file).resolve() if file else page, anchor


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_and_anchors_resolve(page):
    for target, anchor in links(page):
        assert target.exists(), target
        assert not anchor or anchor in anchors(target), target


def test_another_page_links_to_each():
    linked = {target for page in PAGES for target, _ in links(page) if target != page}
    assert set(PAGES) - linked <= {ROOT / "README.md"}


def test_the_schema_page_is_current():
    script = runpy.run_path(str(ROOT / "docs/schema.py"))
    assert script["PAGE"].read_text(encoding="utf-8") == script["page"](), "Run python docs/schema.py"
