"""The verbs that join, copy out and shrink stores."""

from __future__ import annotations  # `inspect.signature` would look for Polars otherwise.

from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from logitbook.extract.keywords import checked, understood
from logitbook.frames import frame
from logitbook.store import DEFAULT_STORE, InputError, Store, exporting, merging, removal

if TYPE_CHECKING:
    import polars as pl

Address = str | PathLike[str]
Names = str | Sequence[str]


@checked
def merge(*sources: Address | Iterable[Address], store: Address = DEFAULT_STORE) -> pl.DataFrame:
    """Add other stores' runs and results. Neither their order nor a repeat changes the outcome."""
    lists = (given if isinstance(given, Iterable) and not isinstance(given, str) else [given] for given in sources)
    return frame(merged([understood("store", path) for paths in lists for path in paths], store))


@checked
def export(
    out: Address = "export",
    *,
    views: Names = (),
    runs: Names = (),
    format: str = "parquet",
    store: Address = DEFAULT_STORE,
) -> pl.DataFrame:
    """Write views into the folder `out`, each as a Parquet or CSV file with the view's own columns."""
    return frame(exported(out, views, runs, format, store))


@checked
def remove(runs: Names, *, models: Names = (), store: Address = DEFAULT_STORE) -> pl.DataFrame:
    """Delete runs, or some of their models, for good. Results that another run uses are kept."""
    return frame(removed(runs, models, store, lambda _: True))


def merged(sources: Sequence[Address], store: Address) -> list[dict[str, Any]]:
    if not sources:
        raise InputError("Name at least one store to merge.")
    return list(map(asdict, merging.merge(list(map(Store, sources)), Store(store))))


def exported(out: Address, views: Names, runs: Names, kind: str, store: Address) -> list[dict[str, Any]]:
    with Store(store).read() as connection:
        return exporting.export(connection, Path(out).expanduser(), kind, _listed(views), _listed(runs))


def removed(
    runs: Names, models: Names, path: Address, confirm: Callable[[list[dict[str, Any]]], bool]
) -> list[dict[str, Any]]:
    with (store := Store(path)).read(views=()) as connection:
        chosen = removal.chosen_runs(connection, _listed(runs), _listed(models))
    rows = [dict(zip(("run", "model", "requests"), row, strict=True)) for row in chosen]
    if not confirm(rows):
        raise InputError("Nothing was removed. To remove without being asked, add --yes.")
    removal.remove(store, chosen)
    return rows


def _listed(names: Names) -> list[str]:
    return [names] if isinstance(names, str) else list(names)
