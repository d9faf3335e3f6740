"""A study applied to data: its requests, and the key that names them."""

import hashlib
import json
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa

from logitbook.extract.compressed import CompressedTable
from logitbook.extract.data.sources import read_tables
from logitbook.extract.data.table import Table
from logitbook.extract.planned import Planned, planned, tabulated
from logitbook.extract.sampling import sampled_requests
from logitbook.extract.settings import Settings, read_options, require_inserted
from logitbook.extract.trials import Notes, Room, Study, Sweep, SweepStudy, Trial
from logitbook.store.errors import InputError
from logitbook.store.factors import type_of
from logitbook.store.keys import digest

_BYTES_A_PART = 32 << 20
_BYTES_A_REQUEST = 512  # beside its text


@dataclass(frozen=True)
class Design:
    """A table's design is one part, checked before any model is touched. A sweep's parts are built for each model."""

    study: str
    settings: Settings
    parts: Callable[[Callable[[], Room], float], Iterator[CompressedTable]]  # from a model's room and a share to build
    n_requests: int
    key: str
    family: str  # the same under every limit
    limit: int | None
    data: list[dict[str, str | None]]
    notes: Notes
    factor_types: dict[str, str]
    word_factor_types: dict[str, str] = field(default_factory=dict)
    is_sweep: bool = False
    generates: bool = False


def make_design(study: Study | SweepStudy, data: Any, settings: Settings, limit: int | None) -> Design:
    if isinstance(study, SweepStudy):
        return _of_sweep(study.name, study.plan(data, settings, limit), settings, limit)
    return _of_tables(study, data, settings, limit)


def _of_tables(study: Study, data: Any, settings: Settings, limit: int | None) -> Design:
    if (data := study.find_data(data, settings)) is None:
        raise InputError(f"{study.name} needs data. Give a file or folder with --data.")
    tables = read_tables(data, read_options(settings, study.columns))

    notes: Notes = {}
    content = hashlib.sha256()

    def note(batch: Sequence[Planned]) -> None:
        identity = [[r.trial_id, r.item, r.input.hex(), r.factors, r.words] for r in batch]
        content.update(json.dumps([identity, [r.word_factors for r in batch]], sort_keys=True).encode())

    trials = (trial for table in tables for trial in study.trials(table, settings, notes))
    if not (everything := tabulated(planned(trials), note)):
        raise InputError(f"With these settings, {study.name} has nothing to run on this data.")
    require_inserted(settings)

    requests = everything if limit is None else sampled_requests(everything, limit, settings.seed)
    whole = len(requests) == len(everything)
    by_versions = ["versions"] * (not whole and everything.column("version_of").null_count < len(everything))
    return Design(
        study=study.name,
        settings=settings,
        parts=lambda room, share: iter([requests]),
        n_requests=len(requests),
        key=digest(content.hexdigest(), None if whole else (limit, settings.seed, *by_versions)),
        family=digest(study.name, content.hexdigest(), settings.changed_rules(), settings.seed, notes),
        limit=None if whole else limit,
        data=provenance(tables),
        notes=notes,
        factor_types=_factor_types(requests, "factors"),
        word_factor_types=_factor_types(requests, "word_factors"),
    )


def design_of(
    trials: Iterable[Trial], study: str, settings: Settings, *, most_requests_a_trial: int = 1, **facts: Any
) -> Design:
    """For numbered trials that are chosen already. The key is that of their content, unless `facts` has one."""
    requests = tabulated(planned(trials, most_requests_a_trial))
    facts = {"family": "", "limit": None, "data": [], "notes": {}} | facts
    if "key" not in facts:
        content = requests.select(["request_id", "item", "factors"]).to_pydict()
        facts["key"] = digest(content, b"".join(requests.column("input").to_pylist()).hex())
    return Design(
        study=study,
        settings=settings,
        parts=lambda room, share: iter([requests]),
        n_requests=len(requests),
        factor_types=_factor_types(requests, "factors"),
        generates=requests.column("decoding").null_count == 0,
        **facts,
    )


def provenance(tables: Iterable[Table]) -> list[dict[str, str | None]]:
    return [{"dataset": t.name, "source": t.source, "sha256": t.sha256, "encoding": t.encoding} for t in tables]


def _of_sweep(study: str, sweep: Sweep, settings: Settings, limit: int | None) -> Design:
    def parts(room: Callable[[], Room], share: float) -> Iterator[CompressedTable]:
        """The first is small, so that the model starts soon. A trial is never split."""
        records: list[Planned] = []
        left = _BYTES_A_PART // 8
        for trial in sweep.trials(room(), share):
            records += (own := list(planned([trial], sweep.most_requests_a_trial)))
            left -= sum(_BYTES_A_REQUEST + len(r.messages or r.context) + len(r.continuation) for r in own)
            if left <= 0:
                yield tabulated(records)
                records, left = [], _BYTES_A_PART
        if records:
            yield tabulated(records)

    family = digest(study, sweep.identity, settings.changed_rules())
    limit = None if sweep.is_whole else limit
    key = digest(family, limit, _BYTES_A_PART, _BYTES_A_REQUEST)
    return Design(
        study,
        settings,
        parts,
        sweep.n_requests,
        key,
        family,
        limit,
        sweep.data,
        sweep.notes,
        sweep.factor_types,
        is_sweep=True,
    )


def _factor_types(requests: CompressedTable, column: str) -> dict[str, str]:
    values: dict[str, set[str]] = defaultdict(set)
    for maps in (batch[column] for batch in requests.batches([column])):
        maps = maps.flatten() if pa.types.is_list(maps.type) else maps
        entries = pa.table({"name": maps.keys, "value": maps.items}).group_by(["name", "value"]).aggregate([])
        for name, value in zip(entries["name"].to_pylist(), entries["value"].to_pylist(), strict=True):
            values[name].add(value)
    return {name: type_of(distinct) for name, distinct in values.items()}
