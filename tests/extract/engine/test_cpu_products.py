"""Every packed product against float64, and in whole models on either side of its limits."""

import platform

import pytest
import torch
from architectures import CAUSAL
from helpers import ABRIDGED, abridged, plain_continuation, tokenizer
from pytest import approx
from torch.nn.functional import gelu, linear, silu

import logitbook
from logitbook.extract.engine.cpu_layers import PackedLinear
from logitbook.extract.engine.cpu_products import LINEAR, WAYS, half_width, stock, widened

pytestmark = pytest.mark.skipif(platform.machine() not in ("x86_64", "AMD64"), reason="the packed products are x86's")

ACTIVATIONS = {
    LINEAR: lambda values: values,
    ("gelu", "tanh"): lambda values: gelu(values, approximate="tanh"),
    ("gelu", "none"): gelu,
    ("swish", ""): silu,
}
REQUESTS = [("The old ferry left the harbour", " before dawn."), ("The old ferry left", " the quay."), ("", "Fog.")]
TOKEN_LOGPROBS = "SELECT logprob FROM tokens ORDER BY request_id, position"


def normal(*shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(sum(shape)))


@pytest.mark.parametrize("activation", ACTIVATIONS)
@pytest.mark.parametrize("pack", [stock, *(way.pack for way in WAYS)])
def test_a_product_is_as_precise_as_float32(pack, activation):
    matrix, bias, inputs = normal(50, 70).bfloat16().float().T, normal(70), normal(1, 9, 50)
    expected = ACTIVATIONS[activation](linear(inputs.double(), matrix.double(), bias.double()))
    torch.testing.assert_close(pack(matrix, bias, activation)(inputs).double(), expected, atol=1e-5, rtol=1e-6)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
@pytest.mark.parametrize("largest", [2.0**-9, 1, 30_000])
def test_half_width_keeps_weights_far_below_the_largest(dtype, largest):
    matrix = ((normal(31, 40).sigmoid() + 1) / 2 * largest * 2.0 ** -torch.arange(31)[:, None]).to(dtype).float()
    assert torch.equal(half_width(matrix, None, LINEAR)(torch.eye(40)), matrix.T)


@pytest.mark.parametrize("weight", [1 + 2**-12, 2.0**20, float("inf"), float("nan")])
def test_half_width_refuses_a_weight_that_it_would_change(weight):
    matrix = torch.ones(4, 4)
    matrix[3, 3] = weight
    assert half_width(matrix, None, LINEAR) is None


@pytest.mark.parametrize("activation", ACTIVATIONS)
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_a_widened_product_rounds_once(dtype, activation):
    matrix, bias, inputs = (normal(*shape).to(dtype) / 8 for shape in [(2500, 900), (2500,), (2, 3, 900)])
    expected = ACTIVATIONS[activation](linear(inputs.double(), matrix.double(), bias.double()))
    found = widened(matrix, bias, activation)(inputs)
    assert found.dtype == dtype
    torch.testing.assert_close(found.double(), expected, atol=1e-5, rtol=torch.finfo(dtype).eps / 2)


@pytest.mark.parametrize("way", WAYS, ids=lambda way: way.pack.__name__)
def test_a_layer_changes_its_product_with_the_batch_and_once_it_has_waited(way, monkeypatch):
    monkeypatch.setattr("logitbook.extract.engine.cpu_layers._ROWS_A_READING", 4)
    plain, packed_sizes = torch.nn.Linear(50, 70, bias=False).requires_grad_(False), []
    plain.weight.copy_(normal(70, 50).bfloat16())

    def pack(*weights):
        product = way.pack(*weights)
        return lambda inputs: packed_sizes.append(len(inputs)) or product(inputs)

    layer = PackedLinear(plain, [way._replace(pack=pack, most_rows=8, rows_that_repay=12)])
    for inputs in (normal(size, 50) for size in (1, 20, 6, 3, 9, 8)):
        torch.testing.assert_close(layer(inputs), plain(inputs))
    assert packed_sizes == [3, 8]


@pytest.mark.parametrize("architecture", ["llama", "gpt2", "gpt_neox"])
@pytest.mark.parametrize("way", WAYS, ids=lambda way: way.pack.__name__)
@pytest.mark.parametrize(
    ("most_rows", "wait", "packs"), [(0, 0, False), (20, 0, True), (10_000, 0, True), (10_000, 10**9, False)]
)
def test_packed_layers_on_either_side_of_their_limits(architecture, way, most_rows, wait, packs, monkeypatch, column):
    products = []

    def pack(*weights):
        products.append(way.pack(*weights))
        return products[-1]

    chosen = way._replace(pack=pack, most_rows=most_rows, rows_that_repay=wait)
    monkeypatch.setattr("logitbook.extract.engine.cpu_layers.ways_that_gain", lambda dtype: [chosen])
    network = abridged(architecture, **CAUSAL[architecture][0])
    for parameter in network.parameters():
        parameter.data = parameter.data.bfloat16().float()
    logitbook.score(REQUESTS, (network, tokenizer(ABRIDGED)))
    expected = [value for request in REQUESTS for value in plain_continuation(network, *request, ABRIDGED)]
    assert column(TOKEN_LOGPROBS) == approx(expected, abs=1e-3)
    assert column("SELECT engine FROM runs") == ["prefix tree, packed layers"]
    assert any(products) == packs
