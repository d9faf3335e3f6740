"""What --limit takes: whole items, by a seeded hash of their names."""

import heapq
from collections import defaultdict
from collections.abc import Iterable

import pyarrow as pa
import pyarrow.compute as pc

from logitbook.extract.compressed import CompressedTable
from logitbook.store.keys import digest


def lowest_hashes(items: list[str], limit: int | None, seed: int) -> set[str]:
    """A sample of the items, of which a larger limit keeps a superset."""
    return set(items if limit is None else heapq.nsmallest(limit, set(items), key=lambda item: digest(seed, item)))


def sampled(items: Iterable[tuple[str, str]], limit: int | None, seed: int) -> set[tuple[str, str]]:
    """Of pairs of a data set and an item. Each data set has its own sample."""
    by_dataset = defaultdict(list)
    for dataset, item in items:
        by_dataset[dataset].append(item)
    return {(dataset, item) for dataset, own in by_dataset.items() for item in lowest_hashes(own, limit, seed)}


def sampled_requests(requests: CompressedTable, limit: int, seed: int) -> CompressedTable:
    names = pc.coalesce(requests.column("version_of"), requests.column("item"))
    labels = pc.binary_join_element_wise(requests.column("dataset"), names, "\0")
    items = (label.partition("\0")[::2] for label in labels.unique().to_pylist())
    kept = list(map("\0".join, sampled(items, limit, seed)))
    rows = pc.indices_nonzero(pc.is_in(labels, pa.array(kept))).to_numpy()
    return CompressedTable(requests.filtered(requests.schema.names, rows), requests.schema)
