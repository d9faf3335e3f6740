"""A dry run: what a job would do, from the tokenizer alone."""

import logging
from collections import Counter
from dataclasses import dataclass, fields

import numpy as np

from logitbook.extract.backends.backend import Backend
from logitbook.extract.compressed import CompressedTable
from logitbook.extract.engine.encoding import Text
from logitbook.extract.job import Job

log = logging.getLogger(__name__)

_SAMPLES = 3
_REQUESTS_OF_A_SWEEP = 5000
_SHOWN_CHARACTERS = 600


@dataclass(frozen=True)
class Preview:
    run: str
    model: str
    requests: int
    stored: int  # this and the rest count distinct texts
    to_compute: int
    input_tokens: int  # before any prefix is shared
    scored_tokens: int  # or the most that would be generated
    overflows: int


def preview(job: Job) -> Preview:
    share = min(_REQUESTS_OF_A_SWEEP / job.run.n_requests, 1) if job.design.is_sweep else 1
    counts: Counter[str] = Counter()
    for part in job.parts(share):
        if part.number == 0 and part.requests:
            _show_samples(job.backend, part.requests)
        counts.update(
            seen=len(part.requests),
            unplanned=part.count("is_unplanned"),
            stored=part.pending.n_distinct - len(part.pending),
            to_compute=len(part.pending),
            overflows=part.count("is_cut"),
        )
        for texts in part.pending.blocks():
            job.backend.count(texts, counts)
    n_requests = job.run.n_requests + counts["unplanned"]
    if share < 1:
        log.info("All counts but the requests are estimated from a sample of %s.", f"{counts['seen']:,}")
    scale = n_requests / max(counts["seen"], 1)
    totals = {field.name: round(counts[field.name] * scale) for field in fields(Preview)[3:]}
    return Preview(job.run.name, job.run.model, n_requests, **totals)


def _show_samples(backend: Backend, requests: CompressedTable) -> None:
    rows = np.unique(np.linspace(0, len(requests) - 1, _SAMPLES, dtype=int))
    for text in (Text(**row) for row in requests.take(Text._fields, rows).to_pylist()):
        log.info("item %s: %r + %r", text.item, _shorten(backend.prompt(text)), _shorten(text.continuation))


def _shorten(text: str) -> str:
    half = _SHOWN_CHARACTERS // 2
    return text if len(text) <= _SHOWN_CHARACTERS else f"{text[:half]} [...] {text[-half:]}"
