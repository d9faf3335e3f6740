"""Generation speed beside transformers' batched `generate` and its `generate_batch`, in one run and one dtype.

Our time is one call of `logitbook.generate` on a new store: tokenising, decoding, storing every token's values and
reading the texts back. The peers tokenise and decode. Each answer ends at a line break, so lengths are mixed.
Sampled texts differ between the tools, so the ratios are of tokens a second.
"""

import argparse
import math
import random
import sys
import tempfile
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import torch
from random_llama import SHAPES, save_random_llama
from scoring import time_peer, timed
from servers import SERVERS, serving
from tabulate import tabulate
from transformers import AutoModelForCausalLM, AutoTokenizer, ContinuousBatchingConfig, GenerationConfig
from workloads import DEFAULT_DATA, PROMPTS

import logitbook

NUCLEUS = {"temperature": 1.0, "top_p": 0.95}
# workload: (prompts, most new tokens, decoder)
WORKLOADS = {
    "stories": ("stories", 128, NUCLEUS),
    "stories-greedy": ("stories", 128, {}),
    "five-shot": ("five-shot", 8, {}),
    "five-shot-paraphrase": ("paraphrases", 32, {}),
    "rationales": ("rationales", 128, {}),
}


class Peers:
    def __init__(self, source, options):
        self.model = AutoModelForCausalLM.from_pretrained(source, dtype=options.dtype).to(options.device)
        self.tokenizer = AutoTokenizer.from_pretrained(source, padding_side="left")
        self.tokenizer.pad_token = self.tokenizer.eos_token
        pieces = self.tokenizer.batch_decode([[token] for token in range(len(self.tokenizer))])
        self.ends = [self.tokenizer.eos_token_id, *(token for token, piece in enumerate(pieces) if "\n" in piece)]

    def configuration(self, n_new, decoder):
        sampling = {"do_sample": True, "top_k": 0, **decoder} if decoder else {}
        return GenerationConfig(max_new_tokens=n_new, eos_token_id=self.ends, pad_token_id=self.ends[0], **sampling)

    def generate(self, configuration, prompts, batch_size):
        ordered, found = sorted(prompts, key=len), {}  # Least padding is its best case.
        for start in range(0, len(ordered), batch_size):
            batch = ordered[start : start + batch_size]
            inputs = self.tokenizer(batch, padding=True, return_tensors="pt").to(self.model.device)
            outputs = self.model.generate(**inputs, generation_config=configuration)[:, inputs.input_ids.shape[1] :]
            found.update(zip(batch, outputs.tolist(), strict=True))
        return self.texts(found[prompt] for prompt in prompts)

    def generate_batch(self, configuration, prompts, _):
        on_cpu = (
            {"page_size": 32, "num_blocks": 512, "max_batch_tokens": 512} if self.model.device.type == "cpu" else {}
        )
        batching = ContinuousBatchingConfig(**on_cpu or {"max_memory_percent": 0.4})
        found = self.model.generate_batch(self.tokenizer(prompts).input_ids, configuration, batching)
        if len(found) < len(prompts) or any(output.error for output in found.values()):
            raise RuntimeError("it left requests unfinished")
        return self.texts(output.generated_tokens for output in found.values())

    def texts(self, sequences):
        """Each text, and its number of tokens with the one that ended it."""
        ends = set(self.ends)
        cut = [ids[: next((at + 1 for at, token in enumerate(ids) if token in ends), None)] for ids in sequences]
        texts = self.tokenizer.batch_decode(cut, skip_special_tokens=True)
        return [(text.partition("\n")[0], len(ids)) for text, ids in zip(texts, cut, strict=True)]


def ours(model, prompts, n_new, decoder):
    with tempfile.TemporaryDirectory() as folder:
        settings = {"max_new_tokens": n_new, "stop": "\n", "chat": False, "progress": False, **decoder}
        outputs = logitbook.generate(prompts, model, store=Path(folder) / "s.duckdb", **settings)
    return list(zip(outputs["text"].to_numpy(), outputs["n_tokens"].to_numpy(), strict=True))


def rate(seconds, outputs):
    return sum(n_tokens for _, n_tokens in outputs) / seconds


def compare(source, servers, options):
    peers, model = Peers(source, options), logitbook.Model(source, device=options.device, dtype=options.dtype)
    warm_up = [f"Sentence number {number} warms" for number in range(16)]
    peers.generate(peers.configuration(4, NUCLEUS), warm_up, 4)
    ours(model, warm_up, 20, NUCLEUS)
    for workload in options.workloads:
        kind, n_new, decoder = WORKLOADS[workload]
        prompts = list(dict.fromkeys(PROMPTS[kind](options.data, options.scale, random.Random(options.seed))))
        configuration = peers.configuration(n_new, decoder)
        seconds, expected, batch_size = time_peer(partial(peers.generate, configuration), prompts, options.batch_size)
        rates = {"generate": rate(seconds, expected), "generate_batch": math.nan}
        try:
            if options.continuous:
                rates["generate_batch"] = rate(*timed(peers.generate_batch, configuration, prompts, None))
        except Exception as error:
            print("generate_batch failed:", error, file=sys.stderr)
        rates |= {name: rate(*timed(complete, prompts, n_new, decoder)) for name, complete in servers.items()}
        seconds, found = min(timed(ours, model, prompts, n_new, decoder) for _ in range(options.repeats))
        same = sum(own[0] == theirs[0] for own, theirs in zip(found, expected, strict=True)) / len(found)
        row = {"workload": workload, "prompts": len(prompts), "tokens": rate(1, found), "batch": batch_size, **rates}
        row |= {"ours": rate(seconds, found), "ratio": rate(seconds, found) / max(rates.values())}
        print(row, file=sys.stderr)
        yield row | {"same texts": None if decoder else same}


def main(argv=None):
    gpu = torch.cuda.is_available()
    parser = argparse.ArgumentParser(description=__doc__)
    small = ["openai-community/gpt2", "HuggingFaceTB/SmolLM2-135M"]
    parser.add_argument("--models", nargs="+", default=list(SHAPES) if gpu else small)
    parser.add_argument("--workloads", nargs="+", choices=WORKLOADS, default=list(WORKLOADS))
    parser.add_argument("--device", default="cuda" if gpu else "cpu")
    parser.add_argument("--dtype", default="bfloat16" if gpu else "float32")
    parser.add_argument("--batch-size", type=int, default=256 if gpu else 16, help="where the search starts")
    parser.add_argument("--scale", type=float, default=16 if gpu else 1, help="multiplies each workload's size")
    parser.add_argument("--repeats", type=int, default=2, help="our best time counts, as the peer's does")
    parser.add_argument("--continuous", action=argparse.BooleanOptionalAction, default=True, help="generate_batch")
    parser.add_argument("--servers", nargs="+", choices=SERVERS, default=[], help="further peers")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--tokenizer", default="HuggingFaceTB/SmolLM2-135M", help="for the random models")
    parser.add_argument("--data", type=Path, default=DEFAULT_DATA)
    options = parser.parse_args(argv)

    for name in options.models:
        with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
            is_random = name in SHAPES
            source = (
                save_random_llama(name, options.tokenizer, folder, options.device, ends=True) if is_random else name
            )
            servers = {peer: stack.enter_context(serving(peer, source, options.dtype)) for peer in options.servers}
            rows = list(compare(source, servers, options))
        print(f"\n{name}, {options.dtype} on {options.device}, in tokens a second\n")
        print(tabulate(rows, headers="keys", tablefmt="github", floatfmt=".2f"), flush=True)


if __name__ == "__main__":
    main()
