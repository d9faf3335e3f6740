"""The other tools, each as a function from (requests, batch size) to summed log-probabilities."""

import json
import logging
import math
import os
import struct
import subprocess
import sys
import tempfile
from collections import defaultdict
from pathlib import Path


def lm_eval_scorer(model, device, dtype):
    from lm_eval.models.huggingface import HFLM

    logging.getLogger("lm_eval").setLevel(logging.ERROR)
    peer = HFLM(model, device=device, dtype=dtype, softmax_dtype="float32")
    if peer.backend == "seq2seq":
        # Under transformers 5, lm-eval's tie_weights() overwrites Flan-T5's own output layer with its embeddings.
        peer.model.lm_head = type(peer.model).from_pretrained(model, dtype=dtype).lm_head.to(device)

    return _scoring_by(peer)


def vllm_scorer(model, device, dtype):
    from lm_eval.models.vllm_causallms import VLLM

    return _scoring_by(VLLM(model, dtype=dtype, batch_size="auto", gpu_memory_utilization=0.5))


def sglang_scorer(model, device, dtype):
    from lm_eval.models.sglang_causallms import SGLangLM

    return _scoring_by(SGLangLM(model, "auto", dtype=dtype, trust_remote_code=False, mem_fraction_static=0.5))


def _scoring_by(peer):
    """The serving engines choose their own batches, and ignore the size."""
    from lm_eval.api.instance import Instance

    def score(requests, batch_size):
        peer.batch_size_per_gpu = batch_size
        instances = [Instance("loglikelihood", {}, request, index) for index, request in enumerate(requests)]
        return [logprob for logprob, _ in peer.loglikelihood(instances, disable_tqdm=True)]

    return score


def gguf_of(model):
    """From llama.cpp's convert_hf_to_gguf.py, with the --outtype of the benchmark's dtype."""
    return Path(os.environ.get("GGUF_FOLDER", ".")) / f"{Path(model).name}.gguf"


def cache_options(dtype):
    """llama.cpp keeps keys and values in half precision unless told."""
    kind = {"float32": "f32", "bfloat16": "bf16", "float16": "f16"}[dtype]
    return ["-ctk", kind, "-ctv", kind]


def llama_cpp_scorer(model, device, dtype):
    """Its multiple-choice tool, which needs a context and prints no scores. Its time includes mapping the file."""

    def packed(*texts):
        return b"".join(struct.pack("<I", len(text.encode())) + text.encode() for text in texts)

    def score(requests, batch_size):
        options = defaultdict(list)
        for context, continuation in requests:
            options[context].append(continuation.lstrip())  # It puts the space back.
        tasks = [
            packed(context) + struct.pack("<I", len(own)) + packed(*own) + struct.pack("<i", 1) + bytes(4 * len(own))
            for context, own in options.items()
        ]
        with tempfile.TemporaryDirectory() as folder:
            file = Path(folder) / "tasks.bin"
            file.write_bytes(struct.pack("<I", len(tasks)) + bytes(4 * len(tasks)) + b"".join(tasks))
            command = ["llama-perplexity", "--multiple-choice", "-m", gguf_of(model), "-bf", file, "-c", 1024]
            command += ["-np", 16, "-ub", min(128 * batch_size, 2048), *cache_options(dtype)]
            ran = subprocess.run(list(map(str, command)), check=True, capture_output=True, text=True)
        assert "Final result" in ran.stdout + ran.stderr or len(tasks) < 100, ran.stderr
        return [math.nan] * len(requests)

    return score


def minicons_scorer(model, device, dtype):
    from minicons.scorer import MaskedLMScorer

    peer = MaskedLMScorer(model, device, dtype=dtype)
    peer.tokenizer.batch_encode_plus = peer.tokenizer  # minicons calls this alias, which transformers 5 dropped.

    def score(requests, batch_size):
        texts = sorted((text for _, text in requests), key=len)  # Least padding is its best case.
        scores = {}
        for start in range(0, len(texts), batch_size):
            batch = texts[start : start + batch_size]
            sums = peer.sequence_score(batch, reduction=lambda x: x.sum().item(), PLL_metric="within_word_l2r")
            scores.update(zip(batch, sums, strict=True))
        return [scores[text] for _, text in requests]

    return score


PEERS = {
    "lm-eval": lm_eval_scorer,
    "vllm": vllm_scorer,
    "sglang": sglang_scorer,
    "llama.cpp": llama_cpp_scorer,
    "minicons": minicons_scorer,
}

if __name__ == "__main__":  # A whole process, for timing.
    name, model, device, dtype, file, batch_size = sys.argv[1:]
    rows = [json.loads(line) for line in Path(file).read_text(encoding="utf-8").splitlines()]
    PEERS[name](model, device, dtype)([(row["context"], row["continuation"]) for row in rows], int(batch_size))
