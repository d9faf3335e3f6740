"""Models that measure a text and predict no tokens: classifiers, sentence encoders and a parser."""

import re
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from importlib.metadata import version
from itertools import batched
from pathlib import Path
from typing import Any

from logitbook.extract.engine.encoding import Text
from logitbook.extract.generation.decoding import split_thinking
from logitbook.extract.models import hub
from logitbook.extract.models.checkpoint import Checkpoint
from logitbook.extract.models.file_hashes import hash_files
from logitbook.extract.models.label import Label
from logitbook.extract.models.snapshot import Snapshot
from logitbook.store.errors import LogitbookError, require_package
from logitbook.store.keys import digest
from logitbook.store.records import GIVEN

# BLLIP's wrapper uses one macro that Python 3.15 drops. With an older Python, defining it again breaks the build.
_MACRO = "CPPFLAGS='-DPyWeakref_GET_OBJECT(r)=((PyWeakReference*)r)->wr_object' "
INSTALL_PARSER = f"{_MACRO * (sys.version_info >= (3, 15))}pip install bllipparser"
_PARSER_MODEL = "bllip_wsj_no_aux"
_MOST_WORDS_TO_PARSE = 100
_LONGEST_INPUT = 2048


@dataclass(frozen=True)
class Instrument:
    label: Label
    kind: str
    key: str
    measure: Callable[[Sequence[Text]], Mapping[str, Sequence[Any]]]  # gives columns of the results


def given_texts(writer: str, content: str, marks: tuple[str, ...]) -> Instrument:
    def copy(texts: Sequence[Text]) -> dict[str, list[Any]]:
        thinking, starts = zip(*(split_thinking(text.continuation, marks, is_open=None) for text in texts), strict=True)
        answers = [text.continuation[start:] for text, start in zip(texts, starts, strict=True)]
        return {"text": answers, "thinking": list(thinking), "finish_reason": [GIVEN] * len(texts)}

    return Instrument(Label(writer), GIVEN, digest(GIVEN, writer, content), copy)


def classifier(snapshot: Snapshot, *, entailment: int | None) -> Instrument:
    """The logit of the label that the continuation names, or that of the context entailing the continuation."""

    source = snapshot.source
    load = cache(lambda: (source.tokenizer(), source.network("AutoModelForSequenceClassification").eval()))

    def measure(texts: Sequence[Text]) -> dict[str, list[Any]]:
        tokenizer, model = load()
        inputs = [text.context if entailment is None else (text.context, text.continuation) for text in texts]
        rows = {one: row for row, one in enumerate(dict.fromkeys(inputs))}
        logits, n_cut = _classify(tokenizer, model, list(rows))
        columns = {name: int(index) for index, name in model.config.id2label.items()}
        return {
            "value": [
                logits[rows[one]][columns[text.continuation] if entailment is None else entailment]
                for one, text in zip(inputs, texts, strict=True)
            ],
            "n_cut": [n_cut[rows[one]] for one in inputs],
        }

    return Instrument(snapshot.label, "classifier", digest("classifier", snapshot.fingerprint, snapshot.dtype), measure)


def _classify(tokenizer: Any, model: Any, inputs: Sequence[object]) -> tuple[list[list[float]], list[int]]:
    """Each input's logits, and how many of its tokens were cut."""
    from logitbook.extract.engine.engine import exact_inference

    # A decoder finds a text's end by the pad token of its configuration, which it often lacks.
    pads = tokenizer.pad_token_id is not None and tokenizer.pad_token_id == getattr(model.config, "pad_token_id", None)
    options = {"truncation": "only_first", "max_length": min(tokenizer.model_max_length, _positions(model))}
    logits, n_cut = [], []
    for together in batched(inputs, len(inputs) if pads else 1):
        batch = tokenizer(list(together), padding=pads, padding_side="right", return_tensors="pt", **options)
        with exact_inference(model.device):
            logits += model(**batch.to(model.device)).logits.float().tolist()
        n_cut += [sum(map(len, encoding.overflowing)) for encoding in batch.encodings]
    return logits, n_cut


def _positions(model: Any) -> int:
    """RoBERTa and its kin number them from after the pad token, and so have 512 of 514."""
    count = getattr(model.config, "max_position_embeddings", None) or 0
    embeddings = getattr(getattr(model.base_model, "embeddings", None), "position_embeddings", None)
    pad = getattr(embeddings, "padding_idx", None)
    return count - (0 if pad is None else pad + 1) if count > 0 else _LONGEST_INPUT


def sentence_encoder(snapshot: Snapshot) -> Instrument:
    """The cosine between the embeddings of the context and the continuation."""

    source = snapshot.source
    assert isinstance(source, Checkpoint)
    name, revision = hub.split_revision(source.name)

    @cache
    def load() -> Any:
        from sentence_transformers import SentenceTransformer

        with source.loading():
            return SentenceTransformer(
                str(Path(name).expanduser()) if Path(name).expanduser().is_dir() else name,
                revision=revision,
                device=source.placement.chosen_device(),
                trust_remote_code=source.trust_remote_code,
                model_kwargs={"dtype": snapshot.dtype, "use_safetensors": None if source.allow_pickle else True},
            )

    def measure(texts: Sequence[Text]) -> dict[str, list[Any]]:
        import torch

        both = [text.context for text in texts] + [text.continuation for text in texts]
        rows = {text: row for row, text in enumerate(dict.fromkeys(both))}
        vectors = load().encode(list(rows), convert_to_tensor=True, show_progress_bar=False).float()
        return {"value": torch.cosine_similarity(*vectors[[rows[text] for text in both]].chunk(2)).tolist()}

    pooling = hash_files(hub.matching(Path(name).expanduser(), ["modules.json", "sentence_*.json", "[0-9]_*/*"]))
    return Instrument(
        snapshot.label, "encoder", digest("cosine", snapshot.fingerprint, snapshot.dtype, pooling), measure
    )


def parser() -> Instrument:
    """The continuation's constituency parse, by Charniak and Johnson's reranking parser. Too long a text has none."""
    import nltk

    require_package("bllipparser", f"The parser is not installed. With a C++ compiler, run: {INSTALL_PARSER}")
    try:
        folder = str(nltk.data.find(f"models/{_PARSER_MODEL}"))
    except LookupError:
        raise LogitbookError(f"The parser needs its model: python -m nltk.downloader {_PARSER_MODEL}") from None

    def parse(text: str) -> str | None:
        import bllipparser

        plain = re.sub(r"[<>\0]", " ", text)  # Its own tokenizer reads these as marks.
        if not 0 < len(words := bllipparser.tokenize(plain)) <= _MOST_WORDS_TO_PARSE:
            return None
        best = _reranking_parser(folder).parse(words)
        return str(best[0].ptb_parse).replace("(S1", "(ROOT", 1) if len(best) else None

    key = digest("bllip", version("bllipparser"), _PARSER_MODEL)
    return Instrument(Label("bllip"), "parser", key, lambda texts: {"text": [parse(t.continuation) for t in texts]})


@cache
def _reranking_parser(folder: str) -> Any:
    """A process can load only one."""
    import bllipparser

    return bllipparser.RerankingParser.from_unified_model_dir(folder)
