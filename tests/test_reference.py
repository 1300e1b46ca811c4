"""The generated reference is up to date and complete. test_docs.py runs its examples."""

import re

import ndrs
import pytest

from tools.reference.entries import entries_of, public_modules
from tools.reference.markdown import FOLDER, render
from tools.reference.pages import make_pages
from tools.reference.subjects import SUBJECTS

# Listing `ndrs.dask` imports Dask.
pytestmark = pytest.mark.heavy


def all_entries():
    entries = [entry for module in public_modules() for entry in entries_of(module)]
    return entries + [member for entry in entries for member in entry.members]


def test_the_committed_pages_are_those_that_the_docstrings_give():
    committed = {page.name: page.read_text(encoding="utf-8") for page in FOLDER.glob("*.md")}
    generated = render(make_pages())
    names = committed.keys() | generated.keys()
    stale = sorted(name for name in names if committed.get(name) != generated.get(name))
    assert stale == [], "run `make reference`"


def test_every_public_name_has_a_docstring():
    assert [f"{entry.owner}.{entry.name}" for entry in all_entries() if not entry.doc] == []


def test_every_example_is_in_a_block_that_is_run():
    for entry in all_entries():
        prose = re.sub(r"```pycon\n.*?```", "", entry.doc, flags=re.DOTALL)
        assert ">>>" not in prose, f"{entry.owner}.{entry.name}"


@pytest.mark.parametrize(
    "owner", [ndrs, ndrs.Tensor, ndrs.nn, ndrs.cuda, ndrs.random, ndrs.random.Generator]
)
def test_the_index_has_every_public_name(owner):
    index = render(make_pages())["README.md"]
    listed = set(re.findall(r"`(\w+)`", index)) | set(re.findall(r"## \[ndrs\.(\w+)", index))
    assert [name for name in dir(owner) if not name.startswith("_") and name not in listed] == []


def test_no_name_has_two_subjects():
    names = [name for subject in SUBJECTS for name in subject.names.split()]
    assert sorted(names) == sorted(set(names))
