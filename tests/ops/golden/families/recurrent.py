"""LSTM and GRU: from PyTorch where it has the feature, else from ONNX Runtime."""

from collections.abc import Iterator
from typing import Any

import torch
from cases import Case, tensor, uniform
from onnx_node import onnx_node
from torch import Tensor

STEPS, ITEMS, INPUTS, UNITS = 3, 2, 2, 3
# For each of PyTorch's gates, its place in ONNX's order.
GATES = {"lstm": [0, 2, 3, 1], "gru": [1, 0, 2]}


def layer_inputs(op: str) -> list[Tensor]:
    """Every input of a bidirectional layer."""
    width = len(GATES[op]) * UNITS
    weights = [(2, width, INPUTS), (2, width, UNITS), (2, 2 * width)]
    rest = [(2, ITEMS, UNITS)] + ([(2, ITEMS, UNITS), (2, 3 * UNITS)] if op == "lstm" else [])
    return [
        uniform(STEPS, ITEMS, INPUTS),
        *(uniform(*shape, low=-1, high=1) for shape in weights),
        tensor([STEPS, STEPS - 1], torch.int32),
        *(uniform(*shape, low=-1, high=1) for shape in rest),
    ]


def with_pytorch(*inputs: Tensor) -> list[Tensor]:
    """Runs PyTorch's layer on a packed sequence."""
    x, weight, recurrent, bias, lengths, *state = inputs
    op = "lstm" if len(state) == 2 else "gru"
    layer = getattr(torch.nn, op.upper())(INPUTS, UNITS, bidirectional=True).double()
    for index, suffix in enumerate(["l0", "l0_reverse"]):
        parts = [weight[index], recurrent[index], *bias[index].chunk(2)]
        for name, part in zip(["weight_ih", "weight_hh", "bias_ih", "bias_hh"], parts, strict=True):
            reordered = part.unflatten(0, (-1, UNITS))[GATES[op]].flatten(0, 1)
            getattr(layer, f"{name}_{suffix}").data = reordered
    packed = torch.nn.utils.rnn.pack_padded_sequence(x, lengths)
    y, last = layer(packed, tuple(state) if op == "lstm" else state[0])
    y = torch.nn.utils.rnn.pad_packed_sequence(y)[0].unflatten(2, (2, UNITS)).transpose(1, 2)
    return [y, *last] if op == "lstm" else [y, last]


def with_onnx(op: str, onnx_options: dict[str, Any], **options: Any) -> Case:
    """A case in f32 with every input."""
    inputs = [x.float() if x.is_floating_point() else x for x in layer_inputs(op)]
    outputs = 3 if op == "lstm" else 2
    both = {"direction": "bidirectional"}
    node = onnx_node(op.upper(), outputs, hidden_size=UNITS, **both, **onnx_options)
    return Case(op, inputs, node, **both, **options)


def with_rounded_state(x: Tensor, codes: Tensor, scales: Tensor) -> list[Tensor]:
    """Runs PyTorch's cell, whose input weight passes x on, on a state that is rounded to bytes."""
    cell = torch.nn.LSTMCell(4 * UNITS, UNITS, bias=False).requires_grad_(False)
    weights = (torch.eye(4 * UNITS), (codes[:, 0, :UNITS].float() - 128) * scales)
    for parameter, weight in zip(cell.parameters(), weights, strict=True):
        parameter.data = weight.unflatten(0, (4, UNITS))[GATES["lstm"]].flatten(0, 1)
    hidden = memory = torch.zeros(ITEMS, UNITS)
    y = []
    for gates in x:
        step = hidden.abs().amax(1, keepdim=True).clamp(min=1e-30) / 127
        hidden, memory = cell(gates, ((hidden / step).round() * step, memory))
        y.append(hidden[None])
    return [torch.stack(y), hidden[None], memory[None]]


def cases() -> Iterator[Case]:
    """Yields this family's cases."""
    both = "bidirectional"
    yield Case("lstm", layer_inputs("lstm")[:-1], with_pytorch, direction=both)
    yield Case("gru", layer_inputs("gru"), with_pytorch, direction=both, linear_before_reset=True)
    yield with_onnx("lstm", {"clip": 0.5}, clip=0.5)
    yield with_onnx("lstm", {"input_forget": 1}, couple_gates=True)
    yield with_onnx("gru", {})
    yield with_onnx("gru", {"clip": 0.5}, clip=0.5)
    x = uniform(STEPS, ITEMS, 4 * UNITS).float()
    codes = torch.randint(0, 256, (4 * UNITS, 1, 16), dtype=torch.uint8)
    scales = uniform(4 * UNITS, 1, low=0.01, high=0.02).float()
    yield Case("block_lstm", [x, codes, scales], with_rounded_state)
