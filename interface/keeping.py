"""The verbs that join, copy out and shrink stores."""

from collections.abc import Callable, Sequence
from dataclasses import asdict
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from logitbook.store import DEFAULT_STORE, InputError, Store, exporting, merging, removal

if TYPE_CHECKING:
    import polars as pl

Names = str | Sequence[str]


def merge(*sources: str | PathLike[str], store: str | PathLike[str] = DEFAULT_STORE) -> pl.DataFrame:
    """Add other stores' runs and results. Neither their order nor a repeat changes the outcome."""
    import polars as pl

    return pl.DataFrame(merged(sources, store))


def export(
    out: str | PathLike[str] = "export",
    *,
    views: Names = (),
    runs: Names = (),
    format: str = "parquet",
    store: str | PathLike[str] = DEFAULT_STORE,
) -> pl.DataFrame:
    """Write views into the folder `out`, each as a Parquet or CSV file with the view's own columns."""
    import polars as pl

    return pl.DataFrame(exported(out, views, runs, format, store))


def remove(runs: Names, *, models: Names = (), store: str | PathLike[str] = DEFAULT_STORE) -> pl.DataFrame:
    """Delete runs, or some of their models, for good. Results that another run uses are kept."""
    import polars as pl

    return pl.DataFrame(removed(runs, models, store, lambda _: True))


def merged(sources: Sequence[str | PathLike[str]], store: str | PathLike[str]) -> list[dict[str, Any]]:
    for missing in (source for source in sources if not Store(source).path.is_file()):
        raise InputError(f"There is no store at {missing}.")
    return [asdict(merging.merge(Store(source), Store(store))) for source in sources]


def exported(
    out: str | PathLike[str], views: Names, runs: Names, kind: str, store: str | PathLike[str]
) -> list[dict[str, Any]]:
    with Store(store).read() as connection:
        return list(exporting.export(connection, Path(out).expanduser(), kind, _listed(views), _listed(runs)))


def removed(
    runs: Names, models: Names, path: str | PathLike[str], confirm: Callable[[list[dict[str, Any]]], bool]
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
