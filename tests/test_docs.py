"""Runs the examples, and the Python blocks of each page in order."""

import doctest
import functools
import itertools
import re
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from .support import run_python

ROOT = Path(__file__).parent.parent
MANUAL = sorted(ROOT.glob("docs/**/*.md"))
PAGES = [page for page in [ROOT / "README.md", *MANUAL] if "```py" in page.read_text()]


def write_photos(folder):
    """The photos and the model folder that the pages refer to."""
    for name in ["cat.jpg", "dog.png", "train/cat/1.jpg", "train/dog/2.jpg"]:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        Image.radial_gradient("L").resize((400, 300)).convert("RGB").save(folder / name)
    (folder / "dinov2-small").mkdir()
    config = '{"image_processor_type": "BitImageProcessor"}'
    (folder / "dinov2-small/preprocessor_config.json").write_text(config)


def page_case(page):
    is_heavy = re.search(
        r"(import|from) (torch|jax|dask|transformers|PIL)\b|ndrs\.dask", page.read_text()
    )
    name = page.relative_to(ROOT).as_posix().removeprefix("docs/")
    return pytest.param(page, id=name, marks=[pytest.mark.heavy] if is_heavy else [])


@pytest.mark.parametrize("page", [page_case(page) for page in PAGES])
def test_page(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("photos.npy", np.zeros((2, 8, 8, 3), np.uint8))
    write_photos(tmp_path)
    names = {"__name__": "page"}
    for kind, code in re.findall(r"```(python|pycon)\n(.*?)```", page.read_text(), re.DOTALL):
        if kind == "python":
            exec(code, names)
        else:
            test = doctest.DocTestParser().get_doctest(code, {}, page.name, str(page), 0)
            test.globs = names
            runner = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS)
            assert runner.run(test, clear_globs=False).failed == 0


def without_code_blocks(page):
    return re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)


@functools.cache
def anchors(page):
    """The anchors that GitHub gives a page's headings."""
    found = set()
    for heading in re.findall(r"^#+ (.*)$", without_code_blocks(page), re.MULTILINE):
        anchor = re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-")
        numbered = (f"{anchor}-{number}" for number in itertools.count(1))
        found.add(next(name for name in itertools.chain([anchor], numbered) if name not in found))
    return found


def test_links_lead_somewhere():
    for page in [*ROOT.glob("*.md"), *MANUAL]:
        for link in re.findall(r"\]\((?!https?:)([^)]+)\)", without_code_blocks(page)):
            path, _, anchor = link.partition("#")
            target = page.parent / path if path else page
            assert target.exists(), f"{page.name}: {link}"
            assert not anchor or anchor in anchors(target), f"{page.name}: {link}"


@pytest.mark.heavy
@pytest.mark.parametrize("with_torch", [True, False])
def test_the_normalising_example(with_torch):
    printed = run_python(f"""
        import runpy, sys
        if not {with_torch}:
            sys.modules["torch"] = None
        runpy.run_path({str(ROOT / "examples/normalise.py")!r}, run_name="__main__")
    """)
    assert "pass 1" in printed and "pass 2" not in printed and "NumPy" in printed
    assert "runs as  normalise" in printed or "baseline" in printed
    assert ("PyTorch took the batch" in printed) == with_torch


@pytest.mark.heavy
@pytest.mark.parametrize("with_torch", [True, False])
def test_the_demo(with_torch, tmp_path):
    printed = run_python(f"""
        import os, runpy, sys
        os.chdir({str(tmp_path)!r})
        if not {with_torch}:
            sys.modules["torch"] = None
        runpy.run_path({str(ROOT / "examples/photos.py")!r}, run_name="__main__")
    """)
    assert "the same bits" in printed and ("PyTorch took the batch" in printed) == with_torch
    assert Image.open(tmp_path / "contact-sheet.png").size == (8 * 128, 4 * 128)
