"""Generating, with tokenising and writing on threads of their own."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa
from tqdm.auto import tqdm

from logitbook.extract.backends.backend import Deliver
from logitbook.extract.background import ahead, saving
from logitbook.extract.engine.readings import BOUNDARY, Layout
from logitbook.extract.generation.generator import Generator
from logitbook.extract.generation.hypotheses import Hypothesis
from logitbook.extract.generation.prompts import Prompt
from logitbook.extract.generation.transcript import Transcriber
from logitbook.extract.token_rows import token_lists
from logitbook.store.records import Detail, results_table


def generate(
    blocks: Iterator[list[Prompt]], generator: Generator, scorer: str, detail: Detail, deliver: Deliver, progress: tqdm
) -> None:
    layout = generator.engine.layout(detail)

    def save(finished: list[Hypothesis]) -> None:
        deliver(_results(finished, generator.transcriber, scorer, detail, layout))

    with ThreadPoolExecutor(1, "plan") as planning, saving(save) as keep:
        for prompts in ahead(blocks, planning):
            for finished in generator.run(prompts, layout):
                keep(finished)
                progress.update(len(finished))


def _results(
    finished: list[Hypothesis], transcriber: Transcriber, scorer: str, detail: Detail, layout: Layout
) -> pa.Table:
    prompts, paths = [one.draft.prompt for one in finished], [one.path() for one in finished]
    ids = [[step.token for step in path] for path in paths]
    transcripts = list(map(transcriber.transcribe, prompts, ids))
    readings = np.array([step.reading for path in paths for step in path])
    bounds = np.cumsum([0, *map(len, paths)])
    word_ends = np.roll(readings[:, BOUNDARY], -1)
    word_ends[bounds[1:] - 1] = np.nan  # Nothing is computed after the last token.
    spans = np.concatenate([transcript.spans for transcript in transcripts])
    return results_table(
        scorer,
        [prompt.text.input for prompt in prompts],
        detail,
        text=[transcript.text for transcript in transcripts],
        thinking=[transcript.thinking for transcript in transcripts],
        finish_reason=[one.finish_reason for one in finished],
        n_bytes=[len(transcript.text.encode()) for transcript in transcripts],
        word_start_logprob=readings[bounds[:-1], BOUNDARY],
        **token_lists(readings, np.concatenate(ids), spans, word_ends, bounds, layout),
        **{fact: [getattr(prompt, fact) for prompt in prompts] for fact in ("n_cut", "has_unknown", "has_special")},
    )
