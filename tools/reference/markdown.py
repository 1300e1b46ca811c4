"""Writes the pages and their index as Markdown."""

import re
import textwrap
from collections import Counter
from pathlib import Path

from .entries import Entry
from .pages import Page
from .subjects import INDEX_INTRODUCTION

FOLDER = Path(__file__).parents[2] / "docs/reference"

_NOTICE = "<!-- `make reference` writes this page from the docstrings. Edit those instead. -->"
_LINE_WIDTH = 110
# A full name in backticks, or else a block of code, in which names are not linked.
_MENTION = re.compile(r"```.*?```|(?<!\[)`(?P<name>\w+\.[\w.]+)`", re.DOTALL)

# The link to each entry, by its full name.
Links = dict[str, str]


def render(pages: list[Page]) -> dict[str, str]:
    """The text of each file, by its name."""
    links: Links = {}
    for page in pages:
        links |= _links_into(page)
    files = {"README.md": _index(pages, links)}
    for page in pages:
        files[page.subject.file] = _page(page)
    return {name: _link_mentions(text, links) for name, text in files.items()}


def _full_name(entry: Entry) -> str:
    return f"{entry.owner}.{entry.name}"


def _links_into(page: Page) -> Links:
    """The anchors are GitHub's, which ignore case and number the headings that then repeat."""
    repeats: Counter[str] = Counter()

    def link_to(heading: str) -> str:
        anchor = re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-")
        suffix = f"-{repeats[anchor]}" if repeats[anchor] else ""
        repeats[anchor] += 1
        return f"{page.subject.file}#{anchor}{suffix}"

    link_to(page.subject.title)
    links = {f"ndrs.{name}": page.subject.file for name in page.forwarded}
    for entry in page.entries:
        link = link_to(entry.name)
        for name in [entry.name, *entry.aliases]:
            links[f"{entry.owner}.{name}"] = link
        for member in entry.members:
            links[_full_name(member)] = link_to(_full_name(member))
    return links


def _link_mentions(text: str, links: Links) -> str:
    """Turns each mention of a full name, such as `ndrs.sum` or `Tensor.sum`, into a link."""

    def link(mention: re.Match[str]) -> str:
        if mention["name"] not in links:
            return mention[0]
        return f"[{mention[0]}]({links[mention['name']]})"

    return _MENTION.sub(link, text)


def _document(title: str, blocks: list[str]) -> str:
    return "\n\n".join([_NOTICE, f"# {title}", *filter(None, blocks)]) + "\n"


def _list(items: list[str]) -> str:
    return textwrap.fill(
        ", ".join(items), _LINE_WIDTH, break_long_words=False, break_on_hyphens=False
    )


def _index(pages: list[Page], links: Links) -> str:
    blocks = [INDEX_INTRODUCTION]
    for page in pages:
        blocks.append(f"## [{page.subject.title}]({page.subject.file})")
        blocks.append(_linked_names(page.entries, links))
        for entry in page.entries:
            if entry.members:
                blocks.append(f"Members of `{entry.name}`:\n{_linked_names(entry.members, links)}")
        blocks.append(_forwarded_names(page))
    return _document("Reference", blocks)


def _linked_names(entries: list[Entry], links: Links) -> str:
    link_of_name = {}
    for entry in entries:
        for name in [entry.name, *entry.aliases]:
            link_of_name[name] = links[_full_name(entry)]
    names = sorted(link_of_name, key=str.lower)
    return _list([f"[`{name}`]({link_of_name[name]})" for name in names])


def _forwarded_names(page: Page) -> str:
    return _list([f"`{name}`" for name in page.forwarded])


def _page(page: Page) -> str:
    sections = []
    for entry in page.entries:
        sections.append(_section(f"## {entry.name}", entry))
        sections += [_section(f"### {_full_name(member)}", member) for member in entry.members]

    blocks = ["[All subjects](README.md)", page.subject.introduction]
    if any("```py" in section for section in sections):
        blocks.append("The examples follow this import:\n\n```python\nimport ndrs\n```")
    blocks.append(_forwarded_names(page))
    return _document(page.subject.title, blocks + sections)


def _section(heading: str, entry: Entry) -> str:
    blocks = [heading]
    if entry.signature:
        blocks.append(f"`{_full_name(entry)}{entry.signature}`")
    if entry.aliases:
        blocks.append(f"Also named {_list([f'`{alias}`' for alias in entry.aliases])}.")
    blocks.append(entry.doc)
    return "\n\n".join(blocks)
