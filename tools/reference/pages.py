"""Shares the public names among the pages."""

from dataclasses import dataclass, field
from types import ModuleType

import ndrs
from ndrs._forwarded import FORWARDED

from .entries import Entry, entries_of, public_modules
from .subjects import FORWARDED_NAMES, OTHER_NAMES, SUBJECTS, Subject


@dataclass
class Page:
    subject: Subject
    entries: list[Entry] = field(default_factory=list)
    # The names in `ndrs` that forward to NumPy, which have no entries.
    forwarded: list[str] = field(default_factory=list)


def make_pages() -> list[Page]:
    """The pages that have any names, in the order of the index."""
    pages = [Page(subject) for subject in SUBJECTS]
    page_of_name = {name: page for page in pages for name in page.subject.names.split()}
    others = Page(OTHER_NAMES)
    for entry in entries_of(ndrs):
        page_of_name.get(entry.name, others).entries.append(entry)

    pages += [_module_page(module) for module in public_modules() if module is not ndrs]
    pages += [others, Page(FORWARDED_NAMES, forwarded=sorted(FORWARDED))]
    return [page for page in pages if page.entries or page.forwarded]


def _module_page(module: ModuleType) -> Page:
    file = module.__name__.removeprefix("ndrs.") + ".md"
    return Page(Subject(file, module.__name__, module.__doc__ or ""), entries_of(module))
