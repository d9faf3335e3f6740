"""Word surprisal beside minicons, at its best batch size. Our time includes storing, and querying the view `words`."""

import argparse
import tempfile
from pathlib import Path

import numpy as np
from arithmetic import Needs, best_product
from minicons.scorer import IncrementalLMScorer, MaskedLMScorer
from scoring import time_peer, timed
from tabulate import tabulate
from workloads import DEFAULT_DATA, requests

import logitbook

# model: (whether it is masked, workload, share of its usual size)
MODELS = {
    "openai-community/gpt2": (False, "stories", 1),
    "HuggingFaceTB/SmolLM2-135M": (False, "pairs", 1),
    "google-bert/bert-base-uncased": (True, "pairs", 0.25),
}


def minicons_words(name, is_masked, device):
    """For a masked model it stops at tokens. Both give each text's total in bits."""
    peer = (MaskedLMScorer if is_masked else IncrementalLMScorer)(name, device, dtype="float32")
    peer.tokenizer.batch_encode_plus = peer.tokenizer  # minicons calls this alias, which transformers 5 dropped.

    def pieces(batch):
        if is_masked:
            return peer.token_score(batch, surprisal=True, base_two=True, PLL_metric="within_word_l2r")
        return peer.word_score_tokenized(batch, str.split, bos_token=True, surprisal=True, base_two=True)

    def score(texts, batch_size):
        ordered, totals = sorted(texts, key=len), {}  # Least padding is its best case.
        for start in range(0, len(ordered), batch_size):
            batch = ordered[start : start + batch_size]
            totals.update((text, sum(bits for _, bits in own)) for text, own in zip(batch, pieces(batch), strict=True))
        return [totals[text] for text in texts]

    return score


def ours(model, texts):
    with tempfile.TemporaryDirectory() as folder:
        store = Path(folder) / "s.duckdb"
        logitbook.extract("surprisal", texts, model=model, store=store, progress=False)
        words = logitbook.sql("SELECT request_id, word, surprisal_bits FROM words", store=store)
    return words.drop("word").group_by("request_id", maintain_order=True).sum()["surprisal_bits"].to_numpy()


def compare(name, options):
    is_masked, workload, share = MODELS[name]
    texts = [text for _, text in requests(workload, options.data, options.scale * share, options.seed)]
    score, model = minicons_words(name, is_masked, options.device), logitbook.Model(name, device=options.device)
    score(texts[:4], 4)
    ours(model, [f"Sentence number {number} warms the caches." for number in range(100)])
    peer_seconds, expected, batch_size = time_peer(score, texts, 16)
    seconds, found = timed(ours, model, texts)
    row = {"model": name, "texts": len(texts), "batch": batch_size, "minicons s": peer_seconds, "ours s": seconds}
    row |= {"ratio": peer_seconds / seconds, "median difference": f"{np.median(abs(found - expected)):.0e}"}
    needs = Needs(name)
    operations = needs.masked_operations(texts) if is_masked else needs.operations([("", text) for text in texts])
    return row | {"share of the limit": operations / seconds / best_product(options.device, "float32")}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", choices=MODELS, default=list(MODELS))
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--scale", type=float, default=1)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--data", type=Path, default=DEFAULT_DATA)
    options = parser.parse_args()
    rows = [compare(name, options) for name in options.models]
    print(tabulate(rows, "keys", "github", ".2f", disable_numparse=[6]))
