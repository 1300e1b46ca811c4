"""Rewrites docs/reference. Run it with `make reference`."""

from .markdown import FOLDER, render
from .pages import make_pages


def main() -> None:
    files = render(make_pages())
    FOLDER.mkdir(exist_ok=True)
    for old in FOLDER.glob("*.md"):
        old.unlink()
    for name, text in files.items():
        (FOLDER / name).write_text(text, encoding="utf-8", newline="\n")
    print(f"Wrote {len(files)} pages in {FOLDER}")


if __name__ == "__main__":
    main()
