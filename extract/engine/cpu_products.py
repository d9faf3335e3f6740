"""Ways to apply a linear layer on a CPU, and which of them gain on this processor.

oneDNN's and FBGEMM's are private operators of PyTorch, and work on a packed copy of the weights.
"""

import math
from collections.abc import Callable
from functools import cache, partial
from timeit import timeit
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import gelu, linear, silu

Activation = tuple[str, str]  # as oneDNN names it
Product = Callable[[Tensor], Tensor]
Packer = Callable[[Tensor, Tensor | None, Activation], Product | None]  # None if it cannot take these weights

LINEAR: Activation = ("none", "")

_TYPICAL_ROWS = 1024
_GELU_SLOPE, _GELU_CUBIC = math.sqrt(8 / math.pi), 0.044715
_HALF_EXPONENT = 15  # float16 holds every magnitude below 2 to this power.
_VALUES_WIDENED = 1 << 20  # at a time, so that they stay in the cache
_ROWS_NOT_WIDENED = 4
_TOO_FINE_FOR_16_BITS = 1 + 2**-12  # It shows up a product that rounds its inputs.


def stock(matrix: Tensor, bias: Tensor | None, activation: Activation) -> Product:
    return lambda inputs: _activated(linear(inputs, matrix, bias), activation)


def one_dnn_fused(matrix: Tensor, bias: Tensor | None, activation: Activation) -> Product:
    packed, (name, variant) = torch.ops.mkldnn._reorder_linear_weight(matrix.contiguous(), _TYPICAL_ROWS), activation
    return lambda inputs: torch.ops.mkldnn._linear_pointwise(inputs, packed, bias, name, [], variant)


def one_dnn(matrix: Tensor, bias: Tensor | None, activation: Activation) -> Product:
    """Where oneDNN's product gains little, its activations are slower than PyTorch's."""
    product = one_dnn_fused(matrix, bias, LINEAR)
    return lambda inputs: _activated(product(inputs), activation)


def half_width(matrix: Tensor, bias: Tensor | None, activation: Activation) -> Product | None:
    """For weights that were saved in 16 bits. FBGEMM reads them as such, and multiplies and adds in float32.

    A power of two moves them into float16's range, where every weight above 2^-31 of the largest is exact.
    """
    if not (_has_16_bits(matrix[:1]) and _has_16_bits(matrix)):
        return None
    if not 2**-30 < (largest := float(matrix.abs().max())) < 2**_HALF_EXPONENT:
        return None
    scale = 2.0 ** (_HALF_EXPONENT - math.frexp(largest)[1])
    packed = torch.ops.quantized.linear_prepack_fp16(matrix * scale, None if bias is None else bias * scale)
    product, shrink = torch.ops.quantized.linear_dynamic_fp16.default, torch.tensor(1 / scale)
    return lambda inputs: _activated(product(inputs, packed).mul_(shrink), activation)


def widened(matrix: Tensor, bias: Tensor | None, activation: Activation) -> Product:
    """For 16-bit layers on a processor that cannot multiply them. Like one that can, it rounds only the output."""
    height, plain = max(_VALUES_WIDENED // matrix.shape[1], 1), stock(matrix, bias, activation)
    parts = matrix.split(height)
    biases = [None] * len(parts) if bias is None else bias.float().split(height)

    def product(inputs: Tensor) -> Tensor:
        are_few = inputs.numel() <= _ROWS_NOT_WIDENED * matrix.shape[1] and matrix.is_contiguous()
        if are_few or inputs.dtype != matrix.dtype:  # The probe has to see a mismatch that few rows would meet.
            return plain(inputs)
        wide = inputs.float()
        outputs = (linear(wide, part.float(), own) for part, own in zip(parts, biases, strict=True))
        return torch.cat([_activated(output, activation).to(inputs.dtype) for output in outputs], -1)

    return product


def _has_16_bits(matrix: Tensor) -> bool:
    return any(torch.equal(matrix, matrix.to(dtype).float()) for dtype in (torch.bfloat16, torch.float16))


def _activated(outputs: Tensor, activation: Activation) -> Tensor:
    match activation:
        case "gelu", "tanh" if outputs.dtype == torch.float32:  # The same by a sigmoid, in half the time of a tanh.
            slopes = torch.addcmul(torch.tensor(_GELU_SLOPE), outputs, outputs, value=_GELU_SLOPE * _GELU_CUBIC)
            return slopes.mul_(outputs).sigmoid_().mul_(outputs)
        case "gelu", variant:
            return gelu(outputs, approximate=variant)
        case "swish", _:
            return silu(outputs, inplace=True)
    return outputs


class Way(NamedTuple):
    pack: Packer
    most_rows: float  # in a batch that gains
    rows_that_repay: int  # the packing
    rows_timed: int
    share_to_beat: float  # of the stock product's time


# In order of preference. A narrow lead on 256 rows is a loss on a full batch.
WAYS = [
    Way(half_width, 64, 1024, 16, 0.9),
    Way(one_dnn_fused, math.inf, 512, 256, 0.75),
    Way(one_dnn, 256, 512, 16, 0.9),
]
WAYS_IN_16_BITS = [Way(widened, math.inf, 0, 16, 0.75)]


@cache
def ways_that_gain(dtype: torch.dtype) -> list[Way]:
    ways = {torch.float32: WAYS, torch.bfloat16: WAYS_IN_16_BITS, torch.float16: WAYS_IN_16_BITS}.get(dtype, [])
    matrix = (torch.arange(1536 * 768).view(1536, 768) % 7).to(dtype)
    return [way for way in ways if _gains(way, matrix)]


def _gains(way: Way, matrix: Tensor) -> bool:
    inputs = matrix.new_full((way.rows_timed, matrix.shape[1]), _TOO_FINE_FOR_16_BITS)
    plain = stock(matrix, None, LINEAR)
    try:
        product = way.pack(matrix, None, LINEAR)
        if product is None or not torch.equal(product(inputs), plain(inputs)):  # The probe is too short to pack.
            return False
    except AttributeError, RuntimeError:  # The operators are not in every build.
        return False
    # They take turns, so that a busy moment slows both.
    turns = [[timeit(partial(one, inputs), number=1) for one in (product, plain)] for _ in range(8)]
    own, others = map(min, zip(*turns, strict=True))
    return own / others < way.share_to_beat
