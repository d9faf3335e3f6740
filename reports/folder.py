"""Pages as files in a folder that opens from disk with no network."""

from collections.abc import Sequence
from pathlib import Path

from logitbook.reports.parts import Figure, Page
from logitbook.reports.rendering import html, picture, script, slug
from logitbook.store import InputError
from logitbook.store.atomic import atomic_write

FIGURE_FORMATS = ("svg", "pdf", "png")
_SIGNATURE = b'<meta name="generator" content="logitbook">'


def write_folder(folder: Path, pages: Sequence[Page], figure_formats: Sequence[str]) -> None:
    """Pages of runs that the store no longer has are deleted. Nobody else's file is touched."""
    candidates = [*folder.glob("index.html"), *folder.glob("run-*.html"), *folder.glob("versus-*.html")]
    ours = {path for path in candidates if _SIGNATURE in path.read_bytes()}
    for path in (folder / page.file for page in pages):
        if path.exists() and path not in ours:
            raise InputError(f"{path} is not a logitbook report, so it stays as it is. Choose another --out.")

    contents = {page.file: html(page) for page in pages}
    contents["logitbook.js"] = script()
    for page in pages:
        for figure in (part for part in page.parts if isinstance(part, Figure)):
            name = f"figures/{page.file.removesuffix('.html')}-{slug(figure.title)}"
            contents |= {f"{name}.{kind}": picture(figure, kind) for kind in figure_formats}
    for name, content in contents.items():
        with atomic_write(folder / name) as file:
            file.write(content)
    for path in ours - {folder / name for name in contents}:
        path.unlink()
