"""Products, convolution, pooling, attention and recurrent layers."""

import numpy as np
from table import (
    BOOL,
    F16,
    F32,
    FLOATS,
    HALVES,
    I64,
    Any,
    As,
    Fed,
    N,
    Of,
    W,
    X,
    i32,
    node,
)

BIG = 2**53 + 1


def products():
    yield node("MatMul", X(N, 4), W(4, 5))
    yield node("MatMul", X(2, 1, 3, N), X(2, N, 5))
    yield node("MatMul", X(N), X(N)).expect(np.dot, "ONNX Runtime leaves an empty sum unwritten")
    yield node("MatMul", X(4), X(2, 4, N))
    yield node("MatMul", Of([[BIG, 1]]), Of([[1], [2]])).of(I64)
    yield node("Gemm", X(N, 4), W(5, 4), W(5), transB=1).at(7)
    yield node("Gemm", X(4, 2), X(4, 5), X(2, 5), transA=1, alpha=2.0, beta=3.0)
    yield node("Gemm", X(2, N), X(N, 5), X(2, 1), alpha=0.5, beta=0.25).at(7).of(*FLOATS)
    yield node("Gemm", X(2, 4), W(4, N)).at(11)
    yield node("Gemm", X(2, N, 4), W(4, 5), W(5)).at(29)
    forties = np.full((64, 64), 40.0)
    yield node("Gemm", Of(forties[:2]), Of(forties, False), alpha=0.125).at(11).of(*HALVES)
    yield node("Gemm", Of(forties[:2]), Of(forties, False), Of([-60000.0])).at(7).of(*HALVES)
    row = node("Gemm", Of([[BIG]]), Of([[1]]), Of([[1]]), alpha=3.0, beta=2.0).of(I64)
    yield row.expect([[3 * BIG + 2]], "the reference computes in a double")
    yield node("Einsum", X(N, 4), X(4, 5), equation="ij,jk->ik")
    yield node("Einsum", X(2, 3, N), X(2, N, 5), equation="...ij,...jk")
    yield node("Einsum", X(N, N), equation="ii->i")
    yield node("Einsum", X(2, N), equation="ij->")
    yield node("Einsum", Of([BIG, 1]), Of([1, 2]), equation="i,i").of(I64)
    chain = (Of(forties[:2]), Of(forties), Of(np.full((64, 2), 2.0**-10)))
    yield node("Einsum", *chain, equation="ij,jk,kl->il").of(*HALVES)


def convolutions():
    yield node(
        "Conv", X(N, 4, 5, 6), W(6, 2, 3, 2), W(6), group=2, pads=[1, 0, 2, 1], strides=[2, 1]
    )
    yield node("Conv", X(1, 2, 7), X(N, 2, 2), dilations=[3])
    yield node("Conv", X(1, 2, 3, N, 4), W(2, 2, 1, 3, 2), pads=[0, 1, 0, 0, 1, 0]).never_empty()
    yield node(
        "ConvTranspose", X(N, 4, 3, 2), W(4, 3, 3, 2), W(3), pads=[1, 0, 0, 1], strides=[2, 1]
    ).never_empty()
    yield node("ConvTranspose", X(0, 2, 3), W(2, 4, 2)).expect(
        np.zeros((0, 4, 4)), "the reference fails"
    )
    yield (
        node("ConvTranspose", X(1, 4, N), W(4, 1, 2), group=2, dilations=[2])
        .never_empty()
        .by_runtime("it fails on groups")
    )
    yield node("ConvTranspose", X(1, 2, 3), W(2, 2, 3), W(2), strides=[2], output_padding=[1])
    yield node("ConvTranspose", X(1, 2, 3), W(2, 2, 3), strides=[2], output_shape=[6]).by_runtime(
        "it fails on output_shape"
    )
    # The last two positions hold only the bias.
    inputs = (Of([[[300.0]]]), Of([[[300.0]]]), Of([-60000.0]))
    row = node("ConvTranspose", *inputs, output_shape=[3]).of(F32, F16)
    yield row.expect([[[30000, -60000, -60000]]], "neither takes such an output_shape")
    for auto_pad in ("SAME_UPPER", "SAME_LOWER", "VALID", "NOTSET"):
        yield node("Conv", X(1, 2, 5, 6), W(3, 2, 2, 3), auto_pad=auto_pad, strides=[2, 2])
        yield node("ConvTranspose", X(1, 2, 3, 2), W(2, 3, 3, 3), auto_pad=auto_pad, strides=[2, 2])
    for operator in ("Conv", "ConvTranspose"):
        yield node(operator, X(1, 2, 5), W(2, 2, 3), auto_pad="", pads=[1, 1]).of(F32)


def pools():
    for operator in ("AveragePool", "LpPool", "MaxPool"):
        newest = {"AveragePool": 19, "LpPool": 18, "MaxPool": 10}[operator]
        yield node(operator, X(N, 2, 5, 6), kernel_shape=[3, 2], strides=[2, 1], pads=[1, 0, 1, 1])
        yield node(operator, X(1, 2, N), kernel_shape=[1]).never_empty()
        yield node(operator, X(1, 2, 6), kernel_shape=[3], strides=[2], ceil_mode=1).at(newest)
        yield node(operator, X(1, 1, 3, 4, 5), kernel_shape=[2, 2, 2], dilations=[1, 2, 2]).at(
            newest
        )
        for auto_pad in ("SAME_UPPER", "SAME_LOWER", "VALID"):
            yield node(
                operator, X(1, 2, 5, 6), kernel_shape=[2, 3], strides=[2, 2], auto_pad=auto_pad
            )
        yield node(operator, X(1, 2, 5), kernel_shape=[2], auto_pad="", pads=[1, 0]).of(F32)
        yield node(operator, X(1, 1, 4, 4, low=5000, high=9000), kernel_shape=[4, 4]).of(*HALVES)
    yield node("AveragePool", X(1, 2, 5), kernel_shape=[3], pads=[2, 1], count_include_pad=1).at(7)
    yield node("LpPool", X(1, 2, 5), kernel_shape=[2], p=3)
    yield node("MaxPool", Any(1, 2, 20, nan=False), kernel_shape=[2]).at(12)
    for order in (0, 1):
        yield (
            node("MaxPool", X(N, 2, 4, 5), kernel_shape=[2, 2], storage_order=order)
            .at(8)
            .giving(2)
            .of(F32)
        )
    for operator in ("GlobalAveragePool", "GlobalLpPool", "GlobalMaxPool"):
        yield node(operator, X(N, 2, 3, 4)).never_empty()
        yield node(operator, X(0, 2, 3)).expect(np.zeros((0, 2, 1)), "the reference fails")
        yield node(operator, X(2, 2, N)).never_empty()
        yield node(operator, Of(np.full((1, 1, 64, 64), 5.0))).of(*HALVES)
        yield node(operator, X(1, 1, 8, 8, low=1000, high=2000)).of(F16)


def attention():
    q, k, v = X(2, 4, 3, 8), X(2, 2, 5, 8), X(2, 2, 5, 6)
    yield node("Attention", X(N, 4, 3, 8), X(N, 2, 5, 8), X(N, 2, 5, 6), scale=0.25)
    flat = {"q_num_heads": 4, "kv_num_heads": 2, "scale": 0.25}
    yield node("Attention", X(2, N, 16), X(2, 5, 8), X(2, 5, 8), **flat).never_empty()
    row = node("Attention", X(2, 0, 16), X(2, 5, 8), X(2, 5, 8), **flat)
    yield row.expect(np.zeros((2, 0, 16)), "neither takes it")
    yield node("Attention", X(1, 1, 2, 4), X(1, 1, N, 4), X(1, 1, N, 4), scale=0.25).never_empty()
    yield node("Attention", q, k, v, As(BOOL, X(3, 5)), is_causal=1, scale=0.25)
    past = (X(2, 2, N, 8), X(2, 2, N, 6))
    yield node("Attention", q, k, v, None, *past, is_causal=1, scale=0.25).giving(3)
    for mode in range(4):
        options = {"softcap": 1.5, "qk_matmul_output_mode": mode, "scale": 0.25}
        yield node("Attention", q, k, v, X(3, 7), X(2, 2, 2, 8), X(2, 2, 2, 6), **options).giving(4)
    yield node("Attention", q, k, v, X(3, 4), scale=0.25).at(24)
    yield node("Attention", q, k, v, None, None, None, [5, 3], is_causal=1, scale=0.25).at(24)
    yield node("Attention", q, k, v, left_window_size=1, right_window_size=0, scale=0.25).at(25)
    # With equal scores the result is the mean of the values that a query sees.
    blind = (Of(np.zeros((1, 1, 3, 4))), X(1, 1, 5, 4))

    def mean_of_all(_q, _k, v, *_):
        return np.broadcast_to(v.mean(2, keepdims=True), (1, 1, 3, 2))

    for mask in (Of(np.zeros((1, 1, 3, 1))), np.ones((1, 1, 3, 1), BOOL)):
        row = node("Attention", *blind, X(1, 1, 5, 2), mask).at(until=23)
        yield row.expect(mean_of_all, "both pad or refuse the mask, as at opset 24")
    row = node("Attention", *blind, X(1, 1, 5, 2), np.full((3, 5), -(2.0**17), F32)).of(F16)
    yield row.expect(mean_of_all, "neither takes a mask of another dtype")
    values = As(F32, Of([[[[1e5, 1], [-1e5, 1], [5, 1], [0, 1], [0, 1]]]]))
    yield node("Attention", *blind, values).of(F16).expect(mean_of_all, "neither takes such values")

    x, cache = X(2, 3, N, 8), X(2, N, 4)
    yield node("RotaryEmbedding", x, cache, cache)
    places = As(I64, X(N, 3, low=0))
    for interleaved in (0, 1):
        options = {"interleaved": interleaved, "num_heads": 2, "rotary_embedding_dim": 4}
        yield node("RotaryEmbedding", X(N, 3, 12), W(7, 2), W(7, 2), places, **options)
    heads = {"q_num_heads": 2, "kv_num_heads": 2}
    steps = X(2, N, 8, low=-1, high=1)
    yield (
        node("LinearAttention", steps, steps, steps, update_rule="linear", **heads)
        .at(until=28)
        .giving(2)
    )
    gates = (X(2, 2, 4, 4), X(2, N, 8, high=0), X(2, N, 2, low=0, high=1))
    yield node("LinearAttention", steps, steps, steps, *gates, **heads).giving(2)


def recurrent():
    for operator, gates, outputs in (("GRU", 3, 2), ("LSTM", 4, 3)):

        def weights(directions, rows=gates * 4):
            shapes = ((directions, rows, 2), (directions, rows, 4), (directions, 2 * rows))
            return [W(*shape, low=-1, high=1) for shape in shapes]

        def layer(*inputs, operator=operator, outputs=outputs, **attributes):
            return node(operator, *inputs, hidden_size=4, **attributes).giving(outputs)

        yield layer(X(N, 2, 2), *weights(1)).never_empty()
        yield layer(X(3, N, 2), *weights(1)[:2]).never_empty()
        yield layer(X(2, 3, 2), *weights(1), layout=1).at(14)
        full = layer(
            X(3, 2, 2),
            *weights(2),
            Fed(i32([3, 1])),
            X(2, 2, 4),
            direction="bidirectional",
            clip=0.75,
        )
        yield full.at(7).by_runtime("it ignores lengths and clip")
    yield node(
        "GRU", X(3, 2, 2), W(1, 12, 2), W(1, 12, 4), W(1, 24), hidden_size=4, linear_before_reset=1
    )


def rows():
    for family in (products, convolutions, pools, attention, recurrent):
        yield from family()
