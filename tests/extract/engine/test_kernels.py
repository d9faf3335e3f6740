"""The Triton kernels against plain arithmetic. Triton's interpreter runs them on a CPU, in a process of their own."""

import math
import os
import subprocess
import sys
from types import SimpleNamespace
from unittest.mock import patch

import pytest
import torch


def check_readout():
    from logitbook.extract.engine.readings import Layout
    from logitbook.extract.engine.readout import _kernel_works, _read_in_one_pass

    logits, boundaries = 5 * torch.randn(3, 9000), (torch.rand(9000) < 0.3).float()
    logits[1, :4500], logits[2, -1] = -math.inf, 30
    rows, targets, layout = torch.tensor([0, 1, 1, 2]), torch.tensor([5, 4600, 8999, 0]), Layout(4, 0)
    own = logits[rows].double()
    chosen, top = own.gather(1, targets[:, None]), own.topk(4)
    singles = [chosen[:, 0], (own > chosen).sum(1) + 1, own.logsumexp(1), torch.special.entr(own.softmax(1)).sum(1)]
    expected = torch.column_stack([*singles, (own.softmax(1) @ boundaries.double()).log(), top.indices, top.values])
    found = _read_in_one_pass(logits, rows, targets, boundaries, layout)
    torch.testing.assert_close(found.double(), expected, atol=1e-4, rtol=0)
    assert _kernel_works(50257, torch.float16, torch.device("cpu"))
    logits[0, 77] = math.nan
    assert _read_in_one_pass(logits, rows, targets, boundaries, layout)[0, 2].isnan()


def check_attention():
    from logitbook.extract.generation.pool_kernel import attend_in_pool

    query, keys, values = torch.randn(3, 6, 24), torch.randn(2, 200, 24), torch.randn(2, 200, 8)
    table = torch.stack([torch.randperm(200)[:90] for _ in range(5)]).int()
    lanes, positions = torch.tensor([4, 0, 2]), torch.tensor([0, 89, 32])
    for softcap in (None, 2.0):
        found = attend_in_pool(query, keys, values, table, lanes, positions, 0.3, softcap)
        for own, lane, position, attended in zip(query, lanes, positions, found, strict=True):
            k, v = (part[:, table[lane, : position + 1]].repeat_interleave(3, 0) for part in (keys, values))
            scores = 0.3 * own[:, None] @ k.mT
            scores = (scores / softcap).tanh() * softcap if softcap else scores
            torch.testing.assert_close(attended, (scores.softmax(2) @ v)[:, 0], atol=1e-4, rtol=0)


def check_models():
    """Grouped heads, a soft cap, sinks, another rotation, and padded rows. The tree has several tiles and chunks."""
    from architectures import CAUSAL
    from helpers import plain_continuation, tiny, tokenizer

    import logitbook
    from logitbook.extract.engine import cuda_layers, probe
    from logitbook.extract.engine.ways import Tuning

    probe.best_tuning = lambda model, device: Tuning.KERNELS
    opening = " ".join(["One two three four"] * 3)
    requests = [(opening, f" and {number} more" * (number % 5 + 1)) for number in range(12)] + [("", "Hi there.")]
    for architecture, rotates, gates in [
        ("gemma2", True, False),
        ("gpt_oss", False, False),
        ("cohere", False, True),
        ("mistral", True, True),
    ]:
        network = tiny(architecture, **CAUSAL[architecture][0])
        model, store = logitbook.Model(network, tokenizer()), f"{architecture}.duckdb"
        model.snapshot().engine.budget = 72
        with (
            patch.object(cuda_layers, "rotate", wraps=cuda_layers.rotate) as rotate,
            patch.object(cuda_layers, "silu_times", wraps=cuda_layers.silu_times) as silu_times,
        ):
            found = logitbook.score(requests, model, store=store)["logprob"]
            assert (rotate.called, silu_times.called) == (rotates, gates), architecture
            n_calls = rotate.call_count + silu_times.call_count
            expected = [sum(plain_continuation(network, *request)) for request in requests]
            assert rotate.call_count + silu_times.call_count == n_calls  # The user's model has its own layers still.
        assert found.to_list() == pytest.approx(expected, abs=1e-3), architecture
        assert logitbook.sql("SELECT engine FROM runs", store=store).item() == "prefix tree, fused layers"


def check_a_kernel_that_is_wrong_after_its_first_tile():
    from helpers import ABRIDGED, abridged, tokenizer

    import logitbook
    from logitbook.extract.engine import attention_kernel, probe, tiles
    from logitbook.extract.engine.ways import Tuning

    def loses_later_ancestors(query, keys, values, tile_keys, edges, *rest, right=attention_kernel.attend_in_tiles):
        tile_keys = tile_keys.clone()
        tile_keys[edges[1] :][:1] = 1
        return right(query, keys, values, tile_keys, edges, *rest)

    probe.best_tuning = lambda model, device: Tuning.KERNELS
    tiles._check_kernel(torch.Size([2, 128]), torch.Size([1, 128]), torch.float16, torch.device("cpu"))
    tiles._check_kernel.cache_clear()
    with patch.object(attention_kernel, "attend_in_tiles", loses_later_ancestors):
        way = logitbook.Model(abridged(), tokenizer(ABRIDGED)).snapshot().engine.way
    assert str(way) == "prefix tree, fused norms"


def check_a_gate_that_is_not_only_multiplied():
    from helpers import tiny

    from logitbook.extract.engine.cuda_layers import fuse_layers

    block, states = tiny().model.layers[0].mlp, torch.randn(1, 3, 32)
    block.forward = lambda states: block.act_fn(block.gate_proj(states)).clamp(max=1) * block.up_proj(states)
    expected = block(states)
    fuse_layers([block])
    assert torch.equal(block(states), expected)


def test_the_kernels():
    pytest.importorskip("triton")
    environment = {"TRITON_INTERPRET": "1", "PYTHONPATH": os.pathsep.join(sys.path)}
    ran = subprocess.run([sys.executable, __file__], env=os.environ | environment, capture_output=True)
    assert ran.returncode == 0, ran.stderr.decode()


@pytest.mark.filterwarnings("error::UserWarning:triton")
@pytest.mark.parametrize(("capability", "shared_bytes"), [(86, 99 << 10), (90, 227 << 10)], ids=["A10", "H100"])
def test_the_kernels_compile_for_a_card(capability, shared_bytes, monkeypatch, tmp_path):
    """Down to machine code, which needs no card. The interpreter accepts more than the compiler does."""
    triton = pytest.importorskip("triton")
    from triton.backends.compiler import GPUTarget

    from logitbook.extract.engine.attention_kernel import attend_in_tiles
    from logitbook.extract.engine.layer_kernels import rotate, silu_times
    from logitbook.extract.engine.readout_kernel import reduce_logits
    from logitbook.extract.generation.pool_kernel import attend_in_pool

    card = SimpleNamespace(
        get_current_target=lambda: GPUTarget("cuda", capability, 32),
        get_current_device=lambda: f"absent {capability}",
        get_current_stream=lambda device: 0,
    )
    kernels, run = [], triton.JITFunction.run
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(triton.runtime.driver, "_active", card)
    monkeypatch.setattr(
        triton.JITFunction, "run", lambda *a, **options: kernels.append(run(*a, **options | {"warmup": True}))
    )

    rows, table = torch.arange(2), torch.zeros(2, 9, dtype=torch.int32)
    reduce_logits(torch.zeros(2, 128_256).bfloat16(), rows, rows, torch.zeros(128_256), torch.zeros(2, 25), 128)
    for dtype, size, softcap in [(torch.bfloat16, 128, None), (torch.float32, 256, 50.0)]:
        query, pool = torch.zeros(2, 32, size, dtype=dtype), torch.zeros(8, 9, size, dtype=dtype)
        attend_in_pool(query, pool, pool, table, rows, rows, 0.1, softcap)
    for size, softcap, sinks in [(128, None, None), (256, 50.0, torch.zeros(32).bfloat16())]:
        query, keys = torch.zeros(2, 32, size).bfloat16(), torch.zeros(2, 8, size).bfloat16()
        attend_in_tiles(query, keys, keys, rows, rows, rows, 64, 0.1, softcap, sinks)
    silu_times(rotate(query[None], keys[0], keys[0]), query)
    assert [bool(kernel.asm["cubin"]) for kernel in kernels] == [True] * 7
    assert max(kernel.metadata.shared for kernel in kernels) <= shared_bytes


if __name__ == "__main__":
    torch.manual_seed(0)
    check_readout()
    check_attention()
    check_models()
    check_a_kernel_that_is_wrong_after_its_first_tile()
    check_a_gate_that_is_not_only_multiplied()
