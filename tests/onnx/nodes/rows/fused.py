"""The nodes that ONNX Runtime's tools write, in its own domain."""

import numpy as np
from table import F16, F32, I8, I32, I64, U8, As, Fed, N, W, X, f32, i32, node


def fused(operator, *inputs, **attributes):
    return node(f"com.microsoft.{operator}", *inputs, **attributes).never_empty()


def small(*shape):
    return W(*shape, low=-0.5, high=0.5)


def codes(*shape, dtype=U8):
    return As(dtype, W(*shape, low=-42, high=85 if dtype == U8 else 42))


def scales(*shape):
    return W(*shape, low=0.002, high=0.01)


def layers():
    x = X(2, N, 8)
    yield fused("Gelu", x).of(F32, F16)
    yield fused("BiasGelu", x, W(8)).of(F32, F16)
    yield fused("FastGelu", x)
    yield fused("FastGelu", x, W(8)).of(F32, F16)
    yield fused("QuickGelu", x)
    yield fused("QuickGelu", x, alpha=1.0)
    yield fused("FusedMatMul", x, W(5, 8), transB=1, alpha=0.25).of(F32, F16)
    yield fused("FusedMatMul", X(4, 2, 3, N), X(4, 2, 3, 5), transA=1, transBatchA=1, transBatchB=1)
    yield fused("TransposeMatMul", X(2, 8, N), X(2, 8, 4), transA=1)
    image, filters = X(N, 4, 6, 5), small(3, 4, 3, 3)
    for activation, parameters in (
        ("Relu", None),
        ("Tanh", None),
        ("Sigmoid", None),
        ("LeakyRelu", [0.1]),
        ("Clip", [-0.5, 1.0]),
        ("HardSigmoid", [0.3, 0.4]),
    ):
        options = {"activation": activation, "activation_params": parameters}
        yield fused("FusedConv", image, filters, W(3), pads=[1, 0, 1, 0], **options)
    yield fused("FusedConv", image, filters, None, X(N, 3, 4, 3), activation="Relu")
    gemm = (X(N, 8), small(5, 8), W(5))
    yield fused("FusedGemm", *gemm, transB=1, activation="Relu")
    yield fused("FusedGemm", *gemm, transB=1, activation="LeakyRelu", activation_alpha=0.2)
    options = {"activation": "HardSigmoid", "activation_alpha": 0.1, "activation_beta": 0.6}
    yield fused("FusedGemm", *gemm, transB=1, alpha=0.5, **options)


def skipped(x, skip, gamma, beta=0, bias=0):
    total = x + skip + bias
    mean = total.mean(-1, keepdims=True)
    factor = 1 / np.sqrt(total.var(-1, keepdims=True) + 1e-3)
    return (total - mean) * factor * gamma + beta, mean, factor, total


def norms():
    x = X(2, N, 8)
    yield node("SimplifiedLayerNormalization", x, W(8), epsilon=1e-3).of(F32, F16).never_empty()
    yield node("SimplifiedLayerNormalization", X(2, 3, 4), W(3, 4), axis=1).giving(2)
    yield fused("SkipLayerNormalization", x, x, W(8)).of(F32, F16)
    yield fused("SkipLayerNormalization", x, X(N, 8), W(8), W(8), W(8), epsilon=1e-3)
    row = fused("SkipLayerNormalization", x, x, W(8), W(8), W(8), epsilon=1e-3).giving(4)
    yield row.expect(skipped, "ONNX Runtime leaves the statistics unwritten")
    yield fused("SkipSimplifiedLayerNormalization", x, x, W(8), W(8), epsilon=1e-3).of(F32, F16)

    ids, types = As(I32, X(2, N, low=0, high=2)), As(I32, X(2, N, low=0, high=0.4))
    tables = (W(7, 8), W(16, 8), W(2, 8), W(8), W(8))

    def mask(n, _):
        return Fed(i32(np.arange(n) < [[n], [n - 1]]))

    yield fused("EmbedLayerNormalization", ids, types, *tables, mask).giving(2)
    rest = (*tables[:2], None, *tables[3:], mask, As(I32, X(1, N, low=0, high=3)))
    yield fused("EmbedLayerNormalization", ids, None, *rest, epsilon=1e-3).giving(3)
    in_bytes = [codes(*table.shape) for table in tables]
    grids = [f32(0.01 + 0.002 * k) for k in range(5)] + [np.uint8(100 + k) for k in range(5)]
    yield fused("QEmbedLayerNormalization", ids, types, *in_bytes, mask, *grids).giving(2)


def masks(queries, keys):
    """Of each kind, for two items."""
    yield Fed(i32([keys, keys - 2]))
    yield Fed(i32(np.arange(keys) != [[1], [keys - 1]]))
    yield Fed(i32(np.arange(2 * queries * keys).reshape(2, queries, keys) % 3 != 1))


def attention():
    x, weights = X(2, 4, 6), (small(6, 24), small(24))
    yield fused("Attention", X(2, N, 6), *weights, num_heads=2).of(F32, F16)
    for mask in (*masks(4, 4), Fed(i32([4, 3, 1, 0])), Fed(i32([[1], [1]]))):
        yield fused("Attention", x, *weights, mask, num_heads=2, mask_filter_value=-3.0)
    yield fused("Attention", x, *weights, None, None, X(1, 2, 4, 4), num_heads=2, scale=0.3)
    yield fused("Attention", x, small(6, 22), small(22), num_heads=2, qkv_hidden_sizes=[8, 8, 6])
    past = X(2, 2, 2, N, 4)
    yield fused("Attention", x, *weights, None, past, num_heads=2, unidirectional=1).giving(2)

    for dtype, zero in ((U8, np.uint8(120)), (I8, np.int8(0))):
        given = (As(U8, X(2, 4, 6, low=0, high=40)), codes(6, 24, dtype=dtype), small(24))
        rest = (next(masks(4, 4)), np.uint8(60), zero)
        yield fused("QAttention", *given, f32(0.02), f32(0.004), *rest, num_heads=2)
    rest = (None, np.uint8(60), np.zeros(24, I8), past)
    options = {"num_heads": 2, "unidirectional": 1}
    yield fused("QAttention", *given, f32(0.02), scales(24), *rest, **options).giving(2)

    q, k, v = X(2, 3, 8), X(2, 5, 8), X(2, 5, 6)
    yield fused("MultiHeadAttention", X(2, N, 8), k, v, num_heads=2).of(F32, F16)
    for mask in masks(3, 5):
        yield fused("MultiHeadAttention", q, k, v, small(22), mask, X(2, 1, 3, 5), num_heads=2)
    yield fused("MultiHeadAttention", q, X(2, 2, N, 4), X(2, 2, N, 4), small(24), num_heads=2)
    past = (X(2, 2, N, 4), X(2, 2, N, 4))
    yield fused("MultiHeadAttention", q, q, q, None, None, None, *past, **options).giving(3)

    def attended(*parts):
        query, key, value = (part.transpose(0, 2, 1, 3) for part in parts)
        weights = np.exp(query @ key.swapaxes(2, 3) / 2)
        y = weights / weights.sum(-1, keepdims=True) @ value
        return y.transpose(0, 2, 1, 3).reshape(2, -1, 8)

    on_gpus = "ONNX Runtime has it only for GPUs"
    row = fused("MultiHeadAttention", X(2, N, 2, 3, 4), num_heads=2)
    yield row.expect(lambda x: attended(*np.moveaxis(x, 3, 0)), on_gpus)
    row = fused("MultiHeadAttention", q, X(2, N, 2, 2, 4), num_heads=2)
    yield row.expect(lambda x, y: attended(x.reshape(2, 3, 2, 4), *np.moveaxis(y, 3, 0)), on_gpus)

    caches = (W(20, 4, low=-1, high=1), W(20, 4, low=-1, high=1))
    positions = As(I64, X(2, N, low=0, high=5))
    yield fused("RotaryEmbedding", X(2, N, 16), positions, *caches).of(F32, F16)
    yield fused("RotaryEmbedding", X(2, 3, N, 8), Fed(np.array([2])), *caches, interleaved=1)
    yield fused(
        "RotaryEmbedding", X(2, N, 24), positions, *caches, num_heads=2, rotary_embedding_dim=8
    )


def group_query(queries, stored, ends, *more, packed=False, shares=False, **options):
    """Four heads of 16 on two. `stored` rows are past, and each item then has `ends` keys."""
    items = len(ends)
    new = [X(items, queries, width, low=-1, high=1) for width in (64, 32, 32)]
    if shares:
        new[1:] = [Fed(np.zeros((items, 0, 32), np.float32))] * 2
    if packed:
        new = [X(items, queries, 128, low=-1, high=1), None, None]
    past = [None if stored is None else X(items, 2, stored, 16, low=-1, high=1)] * 2
    lengths = (Fed(i32(ends) - 1), Fed(i32(max(ends))))
    inputs = (*new, *past, *lengths, *more)
    return fused("GroupQueryAttention", *inputs, num_heads=4, kv_num_heads=2, **options).giving(3)


def grouped_attention():
    caches = (W(20, 8, low=-1, high=1), W(20, 8, low=-1, high=1))
    # A prompt, one that is padded, a token, more tokens, items of two lengths, and spare room.
    for sizes in (
        (5, None, [5, 5]),
        (5, 0, [5, 3]),
        (1, 6, [7, 7]),
        (3, 6, [9]),
        (1, 6, [7, 4]),
        (1, 12, [7, 7]),
        (4, 12, [4]),
    ):
        yield group_query(*sizes)
        yield group_query(*sizes, *caches, packed=True, do_rotary=1, local_window_size=3)
    yield group_query(3, 6, [9], *caches, do_rotary=1, rotary_interleaved=1).of(F32, F16)
    yield group_query(1, 6, [7, 7], *caches, Fed(np.array([[3], [11]])), do_rotary=1)
    yield group_query(3, None, [3], *caches, Fed(np.array([[5, 9, 2]])), do_rotary=1)
    for queries in (1, 3):
        yield group_query(queries, 6, [6], *caches, shares=True, do_rotary=1)
    yield group_query(3, 6, [9], softcap=0.5, scale=0.4)
    yield group_query(3, 6, [9], None, None, None, X(1, 4, 3, 9))
    yield group_query(3, 6, [9], None, None, None, None, W(4))
    yield group_query(3, 6, [9], smooth_softmax=1)
    yield group_query(3, 6, [9], causal=0)

    def growing(n, _):
        return X(1, 2, n, 16)

    lengths = (lambda n, _: Fed(i32([n])), lambda n, _: Fed(i32(n + 1)))
    given = (X(1, 1, 64), X(1, 1, 32), X(1, 1, 32), growing, growing, *lengths, *caches)
    yield fused("GroupQueryAttention", *given, num_heads=4, kv_num_heads=2, do_rotary=1).giving(3)


def block_weights():
    for bits in (2, 4, 8):
        sizes = {"K": 72, "N": 5, "bits": bits, "block_size": 32}
        given = (X(2, N, 72), codes(5, 3, 4 * bits), scales(5, 3))
        yield fused("MatMulNBits", *given, **sizes).of(F32, F16)
        yield fused("MatMulNBits", *given, codes(5, (3 * bits + 7) // 8), None, W(5), **sizes)
        if bits != 2:
            row = fused("MatMulNBits", *given, accuracy_level=4, **sizes)
            yield row.within(0.01, "each rounds x to bytes")
    sizes = {"K": 64, "N": 5, "bits": 4, "block_size": 16}
    given = (X(N, 64), codes(5, 4, 8), scales(20))
    yield fused("MatMulNBits", *given, W(20, low=5, high=10), **sizes)
    blocks = i32(np.arange(64) % 4)
    yield fused("MatMulNBits", *given, None, blocks, **sizes)

    def regrouped(x, data, factors, zeros, _):
        data, zeros = (np.stack([b & 15, b >> 4], -1).reshape(5, -1) * 1.0 for b in (data, zeros))
        return (x @ ((data - zeros[:, blocks]) * factors.reshape(5, 4)[:, blocks]).T).astype(F32)

    row = fused("MatMulNBits", *given, codes(10), blocks, **sizes)
    yield row.expect(regrouped, "beside g_idx, ONNX Runtime misreads packed zero points")

    indices = As(I64, X(2, N, low=-2, high=1.7))
    for bits in (2, 4, 8):
        given = (codes(6, 8 * bits), indices, scales(6, 4))
        yield fused("GatherBlockQuantized", *given, bits=bits, block_size=16).of(F32, F16)
        yield fused("GatherBlockQuantized", *given, codes(6, bits // 2), bits=bits, block_size=16)
    yield fused(
        "GatherBlockQuantized", given[0], Fed(i32([6, 0, -7])), given[2], bits=8, block_size=16
    )


def recurrent():
    def layer(operator, gates, directions, *rest, **options):
        shapes = ((directions, gates * 4, 2), (directions, gates * 4, 4), (directions, gates * 8))
        inputs = (X(N, 2, 2), *(small(*shape) for shape in shapes), *rest)
        if directions == 2:
            options["direction"] = "bidirectional"
        row = node(operator, *inputs, hidden_size=4, **options)
        return row.giving(3 if gates == 4 else 2).never_empty()

    def lengths(n, _):
        return Fed(i32([n, max(n - 1, 1)]))

    state = X(2, 2, 4)
    yield layer("RNN", 1, 1)
    yield layer("RNN", 1, 1, direction="reverse", activations=["Relu"], clip=0.7).of(F32)
    yield layer("RNN", 1, 2, lengths, state).of(F32)
    both = {"activations": ["HardSigmoid", "Relu", "Sigmoid", "LeakyRelu"]}
    both |= {"activation_alpha": [0.3, 0.1], "activation_beta": [0.4]}
    for linear_before_reset in (0, 1):
        row = layer("GRU", 3, 2, lengths, state, linear_before_reset=linear_before_reset, **both)
        yield row.of(F32).at(7)
    names = ["HardSigmoid", "Softsign", "Elu", "Sigmoid", "ScaledTanh", "Affine"]
    both = {"activations": names, "activation_alpha": [0.2, 0.9, 1.5, 0.7]}
    both["activation_beta"] = [0.5, 0.6, 0.1]
    yield layer("LSTM", 4, 2, lengths, state, state, small(2, 12), **both).of(F32).at(7)

    noisy = "each rounds the state to bytes in its own way"
    for dtype, zero, columns in ((I8, 0, (2, 160)), (U8, 125, (2,))):
        weights = (codes(2, 9, 160, dtype=dtype), codes(2, 40, 160, dtype=dtype), small(2, 320))
        grid = (W(*columns, low=0.001, high=0.002), np.full(columns, zero, dtype))
        rest = (lengths, X(2, 2, 40, low=-1, high=1), X(2, 2, 40), small(2, 120), *grid, *grid)
        options = {"hidden_size": 40, "direction": "bidirectional"}
        row = fused("DynamicQuantizeLSTM", X(N, 2, 9), *weights, *rest, **options)
        yield row.giving(3).within(0.02, noisy)


def rows():
    for family in (layers, norms, attention, grouped_attention, block_weights, recurrent):
        yield from family()
