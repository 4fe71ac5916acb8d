"""The rows for products, convolutions, pooling, norms and the other layers of networks."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import tenon
import torch
import torch.nn.functional as F
import torchvision

from benchmarks.calls.call import FLOATS, Array, Call, Function, indices

IMAGES = [
    Array((4, 32, 32, 32)),
    Array((4, 32, 32, 32), layout="channels-last"),
    Array((1, 3, 192, 192)),
    Array((2, 1, 192, 192)),
]
SIGNALS = Array((4, 32, 1024))
VOLUMES = Array((1, 16, 16, 24, 24))
ROWS = [Array((256, 768)), Array((32768, 4)), Array((2, 65536))]


def spatial(name: str, x: Array) -> Function:
    """PyTorch's function for the rank of x."""
    function: Function = getattr(F, f"{name}{len(x.shape) - 2}d")
    return function


def products() -> Iterator[Call]:
    square, transposed = Array((192, 192)), Array((192, 192), layout="transposed")
    for arrays in (
        [square, square],
        [transposed, square],
        [square, transposed],
        [Array((1024, 1024)), Array((1024,))],
        [Array((1024,)), Array((1024, 1024))],
        [Array((262144,)), Array((262144,))],
        [Array((512, 1)), Array((1, 512))],
        [Array((20000, 3, 3)), Array((20000, 3, 3))],
        [Array((65536, 3)), Array((3, 3))],
        [Array((4, 32768)), Array((32768, 4))],
        [Array((24, 64, 32)), Array((24, 32, 64))],
    ):
        yield Call("matmul", tenon.matmul, torch.matmul, arrays)
    for rows, inputs, outputs in ((1, 1024, 1024), (64, 256, 512), (16384, 3, 8), (1024, 256, 1)):
        arrays = [Array((rows, inputs)), Array((outputs, inputs)), Array((outputs,))]
        yield Call("linear", tenon.linear, F.linear, arrays, FLOATS)
    for equation, arrays in {
        "nc,nc->n": [Array((200000, 3))] * 2,
        "bi,bj->bij": [Array((256, 32))] * 2,
        "bhqd,bhkd->bhqk": [Array((2, 4, 64, 32))] * 2,
    }.items():
        ours = partial(lambda equation, *x: tenon.einsum(equation, x), equation)
        yield Call(f"einsum {equation}", ours, partial(torch.einsum, equation), arrays)
    for queries, keys, causal in ((128, 128, False), (128, 128, True), (1, 1024, False)):
        yield Call(
            "attention causal" if causal else "attention",
            partial(tenon.attention, causal=causal),
            partial(F.scaled_dot_product_attention, is_causal=causal),
            [Array((1, 4, queries, 64)), Array((1, 4, keys, 64)), Array((1, 4, keys, 64))],
        )


def convolutions() -> Iterator[Call]:
    small = Array((1, 32, 28, 28))
    cases: list[tuple[Array, int, int, dict[str, Any]]] = [
        (small, 32, 3, {}),
        (Array(small.shape, layout="channels-last"), 32, 3, {}),
        (small, 64, 1, {}),
        (small, 32, 3, {"stride": 2}),
        (small, 32, 3, {"dilation": 2}),
        (small, 32, 3, {"groups": 8}),
        (small, 32, 3, {"groups": 32}),
        (small, 32, 7, {"groups": 32}),
        (small, 1, 3, {}),
        (Array((1, 3, 96, 96)), 16, 7, {"stride": 2}),
        (Array((1, 1, 128, 128)), 1, 11, {}),
        (Array((1, 3, 96, 96)), 3, 5, {"groups": 3}),
        (Array((1, 32, 512)), 32, 7, {}),
        (Array((2, 64, 256)), 64, 31, {"groups": 64}),
        (Array((1, 1, 16000)), 32, 127, {"stride": 16}),
        (Array((1, 8, 8, 16, 16)), 16, 3, {}),
        (Array((1, 16, 8, 16, 16)), 16, 3, {"groups": 16}),
    ]
    for x, filters, size, options in cases:
        rank = len(x.shape) - 2
        weight = Array((filters, x.shape[1] // options.get("groups", 1), *[size] * rank))
        note = "".join(f" {name} {value}" for name, value in options.items())
        given = {"padding": size // 2, **options}
        yield Call(
            f"conv{note}",
            partial(tenon.conv, **given),
            partial(spatial("conv", x), **given),
            [x, weight, Array((filters,))],
            FLOATS,
        )
    for x, weight, groups in (
        (small, Array((32, 16, 4, 4)), 1),
        (small, Array((32, 3, 4, 4)), 1),
        (small, Array((32, 1, 4, 4)), 32),
        (Array((1, 32, 256)), Array((32, 16, 16)), 1),
        (Array((1, 8, 8, 8, 8)), Array((8, 8, 2, 2, 2)), 1),
    ):
        yield Call(
            f"deconv groups {groups}",
            partial(tenon.deconv, stride=2, groups=groups),
            partial(spatial("conv_transpose", x), stride=2, groups=groups),
            [x, weight],
            FLOATS,
        )


def pools() -> Iterator[Call]:
    for x in (*IMAGES, SIGNALS, VOLUMES):
        rank = len(x.shape) - 2
        for name in ("max_pool", "avg_pool"):
            for size, stride in ((2, 2), (3, 2), (7, 1))[: 2 if rank == 3 else 3]:
                window = {"stride": stride, "padding": (size - 1) // 2}
                yield Call(
                    f"{name} {size} stride {stride}",
                    partial(getattr(tenon, name), kernel=size, **window),
                    partial(spatial(name, x), kernel_size=size, **window),
                    [x],
                    (*FLOATS, "u8"),
                )
            for size in (1, 5):
                yield Call(
                    f"adaptive_{name} to {size}",
                    partial(getattr(tenon, f"adaptive_{name}"), size=(size,) * rank),
                    partial(spatial(f"adaptive_{name}", x), output_size=size),
                    [x],
                    FLOATS,
                )
    yield Call(
        "max_pool_with_indices",
        lambda x: tenon.max_pool_with_indices(x, 2, 2)[0],
        lambda x: F.max_pool2d(x, 2, 2, return_indices=True)[0],
        IMAGES[:1],
    )


def norms() -> Iterator[Call]:
    for x in (*IMAGES, SIGNALS, Array((1024, 128))):
        channels = Array(x.shape[1:2])
        statistic = Array(channels.shape, (0.5, 2), constant=True)
        yield Call(
            "batch_norm",
            tenon.batch_norm,
            lambda x, scale, bias, mean, variance: F.batch_norm(x, mean, variance, scale, bias),
            [x, channels, channels, statistic, statistic],
        )
        yield Call(
            "batch_norm_training",
            lambda x, scale, bias: tenon.batch_norm_training(x, scale, bias)[0],
            lambda x, scale, bias: F.batch_norm(x, None, None, scale, bias, training=True),
            [x, channels, channels],
        )
        groups = max(x.shape[1] // 8, 1)
        yield Call(
            "group_norm",
            partial(tenon.group_norm, groups=groups),
            partial(lambda groups, x, *affine: F.group_norm(x, groups, *affine), groups),
            [x, channels, channels],
        )
    for x in IMAGES[:3]:
        yield Call("instance_norm", tenon.instance_norm, F.instance_norm, [x])
        yield Call("lrn", tenon.lrn, partial(F.local_response_norm, size=5), [x])
    for x in ROWS:
        row = Array(x.shape[1:])
        yield Call(
            "layer_norm",
            tenon.layer_norm,
            lambda x, scale, bias: F.layer_norm(x, scale.shape, scale, bias),
            [x, row, row],
        )
        yield Call(
            "rms_norm",
            tenon.rms_norm,
            lambda x, scale: F.rms_norm(x, scale.shape, scale, eps=1e-5),
            [x, row],
        )
        yield Call("l2_normalize", tenon.l2_normalize, F.normalize, [x], FLOATS)


def losses() -> Iterator[Call]:
    for x in (*ROWS, Array((2, 21, 64, 64))):
        labels = indices(x.shape[1], x.shape[0], *x.shape[2:])
        yield Call("cross_entropy", tenon.cross_entropy, F.cross_entropy, [x, labels], FLOATS[:3])
        yield Call("nll_loss", tenon.nll_loss, F.nll_loss, [x, labels], FLOATS[:3])
    for name in ("mse_loss", "l1_loss", "huber_loss"):
        yield Call(name, getattr(tenon, name), getattr(F, name), ROWS[:1] * 2)
    with_target = [ROWS[0], Array(ROWS[0].shape, (0, 1), constant=True)]
    for name in ("binary_cross_entropy_with_logits", "cross_entropy", "kl_div"):
        options = {"reduction": "batchmean"} if name == "kl_div" else {}
        ours, theirs = (partial(getattr(library, name), **options) for library in (tenon, F))
        yield Call(name, ours, theirs, with_target, FLOATS[:3])
    lengths = [Array((16,), between, "i64") for between in ((150, 201), (20, 41))]
    yield Call(
        "ctc_loss",
        lambda x, *rest: tenon.ctc_loss(tenon.log_softmax(x), *rest),
        lambda x, *rest: F.ctc_loss(x.log_softmax(-1), *rest),
        [Array((200, 16, 32)), Array((16, 40), (1, 32), "i64"), *lengths],
        FLOATS[:2],
    )
    yield Call(
        "dropout",
        lambda x: tenon.dropout(x, 0.1, tenon.Generator(1)),
        lambda x: F.dropout(x, 0.1),
        ROWS[:1],
        FLOATS,
        backward=False,
        random=True,
    )


def sampling() -> Iterator[Call]:
    for x in (*IMAGES[:3], SIGNALS, VOLUMES):
        rank = len(x.shape) - 2
        linear = ("linear", "bilinear", "trilinear")[rank - 1]
        modes: dict[Any, str] = {"nearest": "nearest", "linear": linear}
        if rank == 2:
            modes["cubic"] = "bicubic"
        for mode, theirs in modes.items():
            for scale in (2, 0.5)[rank == 3 :]:
                size = [int(extent * scale) for extent in x.shape[2:]]
                yield Call(
                    f"resize {mode} by {scale}",
                    partial(tenon.resize, size=size, mode=mode),
                    partial(F.interpolate, size=size, mode=theirs),
                    [x],
                    (*FLOATS, "u8") if mode == "nearest" else FLOATS,
                )
    for x in IMAGES[:3]:
        grid = Array((x.shape[0], *x.shape[2:], 2), (-1, 1), step=2**-10)
        theirs_sample = partial(F.grid_sample, align_corners=False)
        yield Call("grid_sample", tenon.grid_sample, theirs_sample, [x, grid], FLOATS[:2])
    regions = torch.tensor([[i, i / 2, i + 12, i / 2 + 16] for i in range(16)])
    numbers = torch.zeros(16, dtype=torch.int64)
    yield Call(
        "roi_align",
        lambda x: tenon.roi_align(x, tenon.array(regions, x.dtype), numbers, (7, 7)),
        lambda x: torchvision.ops.roi_align(x, [regions.to(x.dtype)], 7, aligned=True),
        [Array((1, 64, 32, 32))],
        FLOATS[:2],
    )


def recurrent() -> Iterator[Call]:
    def theirs(name: str, x: torch.Tensor, *weights: torch.Tensor) -> Any:
        state = x.new_zeros(1, x.shape[1], 64)
        states = (state, state) if name == "lstm" else state
        order = [0, 2, 3, 1] if name == "lstm" else [1, 0, 2]  # Of the gates.
        given = [weight.reshape(-1, 64, 64)[order].reshape(-1, 64) for weight in weights]
        y = getattr(torch, name)(x, states, given, False, 1, 0.0, x.requires_grad, False, False)[0]
        return y[:, None]

    def ours(name: str, *arrays: tenon.NDArray) -> Any:
        return getattr(tenon, name)(*arrays, linear_before_reset=name == "gru")[0]

    for name, gates in (("lstm", 4), ("gru", 3)):
        weight = Array((1, gates * 64, 64), (-0.2, 0.2))
        for batch in (1, 16):
            arrays = [Array((32, batch, 64)), weight, weight]
            yield Call(name, partial(ours, name), partial(theirs, name), arrays, FLOATS)


def suppression() -> Iterator[Call]:
    corners = torch.rand(2000, 2, generator=torch.Generator().manual_seed(1)) * 200
    boxes = torch.cat([corners, corners + 30], 1)
    yield Call(
        "non_max_suppression",
        lambda x: tenon.non_max_suppression(tenon.array(boxes[None], x.dtype), x)[:, 2],
        lambda x: torchvision.ops.nms(boxes.to(x.dtype), x[0, 0], 0.5),
        [Array((1, 1, len(boxes)))],
        FLOATS[:2],
        backward=False,
    )


def quantization() -> Iterator[Call]:
    scale, zero_point = tenon.array(0.125, "f32"), tenon.array(3, "u8")
    yield Call(
        "quantize_affine and back",
        lambda x: tenon.dequantize_affine(
            tenon.quantize_affine(x, scale, zero_point), scale, zero_point
        ),
        lambda x: torch.fake_quantize_per_tensor_affine(x, 0.125, 3, 0, 255),
        ROWS[:1],
        ["f32"],
        backward=False,
    )


def their_rotation(x: torch.Tensor, cos: torch.Tensor, sin: torch.Tensor) -> torch.Tensor:
    a, b = x.chunk(2, -1)
    return torch.cat([a * cos - b * sin, b * cos + a * sin], -1)


def decoding() -> Iterator[Call]:
    angles = Array((256, 1, 32), constant=True)
    arrays = [Array((256, 12, 64)), angles, angles]
    yield Call("rotary_embedding", tenon.rotary_embedding, their_rotation, arrays, FLOATS)
    yield Call(
        "sample",
        lambda x: tenon.sample(x, tenon.Generator(1)),
        lambda x: torch.multinomial(x.softmax(-1), 1)[:, 0],
        [Array((16384, 50))],
        FLOATS,
        backward=False,
        random=True,
    )


def calls() -> Iterator[Call]:
    for rows in (products, convolutions, pools, norms, losses, sampling, recurrent, decoding):
        yield from rows()
    yield from suppression()
    yield from quantization()
