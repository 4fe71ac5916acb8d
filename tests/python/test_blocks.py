"""The operators of language models, held to the gguf package, ONNX Runtime and statistics."""

import gguf
import numpy as np
import onnx
import onnxruntime
import pytest
import tenon
from numpy.testing import assert_allclose, assert_array_equal

FORMATS = ["q4_0", "q4_1", "q5_0", "q5_1", "q8_0", "q4_k", "q5_k", "q6_k"]


def kind_of(name):
    return gguf.GGMLQuantizationType[name.upper()]


def random_blocks(name, rows, terms):
    """Any bytes, but for blocks that hold a huge value or NaN."""
    values, size = gguf.GGML_QUANT_SIZES[kind_of(name)]
    needed = rows * terms // values
    blocks = np.random.default_rng(1).integers(0, 256, (50 * needed, size), np.uint8)
    with np.errstate(all="ignore"):
        is_modest = np.abs(gguf.dequantize(blocks, kind_of(name))).max(-1) < 10
    return blocks[is_modest][:needed].reshape(rows, -1)


def rows_of(data, name, **more):
    return tenon.block_gather(np.arange(len(data)), data, name, **more).numpy()


@pytest.mark.parametrize("backend", ["native", "reference"])
@pytest.mark.parametrize("name", FORMATS)
def test_formats_are_ggufs(name, backend, normal):
    data = random_blocks(name, 37, 768)
    weight = gguf.dequantize(data, kind_of(name))
    x = normal(5, 768)
    exact = x.astype(np.float64) @ weight.T
    with tenon.scope(backend=backend):
        assert_allclose(rows_of(data, name), weight, rtol=1e-6, atol=1e-6)
        packed = tenon.compile(lambda rows: tenon.block_gather(rows, data, name))
        assert_allclose(packed(np.arange(37)), weight, rtol=1e-6, atol=1e-6)
        assert_allclose(tenon.block_linear(x, data, name, round_x=False), exact, atol=5e-4)
        error = tenon.block_linear(x, data, name).numpy() - exact
        assert 0 < np.linalg.norm(error) < 0.01 * np.linalg.norm(exact)


@pytest.mark.parametrize("name", [*FORMATS, "dense"])
def test_the_gradient_needs_neither_x_nor_another_copy_of_the_weight(name, normal):
    data = normal(300, 768).astype(np.float16) if name == "dense" else random_blocks(name, 300, 768)
    weight = data if name == "dense" else gguf.dequantize(data, kind_of(name))
    data, leaf, dy = tenon.array(data), tenon.array(normal(2, 9, 768)), normal(2, 9, 300)
    leaf.requires_grad = True
    x = leaf + 1
    y = tenon.block_linear(x, data, name)
    packed = tenon.memory_stats().weights_packed
    with tenon.no_grad():
        x[...] = np.nan
    [dx] = tenon.grad(y, [leaf], output_gradient=dy)
    assert_allclose(dx, dy.astype(np.float64) @ weight, atol=5e-4)
    assert tenon.memory_stats().weights_packed == packed


@pytest.mark.parametrize(
    "layer",
    [
        lambda x, frozen: tenon.linear(x, frozen),
        lambda x, frozen: tenon.matmul(x, frozen),
        lambda x, frozen: tenon.matmul(frozen, x),
        lambda x, frozen: tenon.rotary_embedding(x, frozen[:, :2], frozen[:, 2:]),
    ],
)
def test_x_is_not_saved_beside_a_frozen_operand(layer, normal):
    leaf, frozen = tenon.array(normal(4, 4)), tenon.array(normal(4, 4))
    leaf.requires_grad = True
    [expected] = tenon.grad(tenon.sum(layer(leaf, frozen)), [leaf])
    x = leaf + 0
    total = tenon.sum(layer(x, frozen))
    with tenon.no_grad():
        x[...] = np.nan
    assert_array_equal(tenon.grad(total, [leaf])[0], expected)


@pytest.mark.parametrize("name", [*FORMATS, "dense"])
@pytest.mark.parametrize("round_x", [True, False])
def test_a_row_does_not_depend_on_the_others(name, round_x, normal):
    data = normal(70, 512).astype(np.float16) if name == "dense" else random_blocks(name, 70, 512)
    x, bias = normal(30, 512), normal(70)
    x[7, 3] = np.nan
    whole = tenon.block_linear(x, data, name, bias=bias, round_x=round_x).numpy()
    assert_array_equal(np.isnan(whole).any(-1), np.arange(30) == 7)
    for count in range(1, 14):
        part = tenon.block_linear(x[5 : 5 + count], data, name, bias=bias, round_x=round_x)
        assert_array_equal(part, whole[5 : 5 + count])


@pytest.mark.parametrize("name", FORMATS)
@pytest.mark.parametrize("rows", [1, 4])
def test_the_largest_products_do_not_saturate(name, rows):
    size = gguf.GGML_QUANT_SIZES[kind_of(name)][1]
    block = np.full(size, 0x7F if name == "q8_0" else 0xFF, np.uint8)
    factors = block[-2:] if name == "q6_k" else block[: 2 if name.endswith("0") else 4]
    factors.view(np.float16)[:] = 0.25
    data = np.tile(block, (3, 8))
    weight = gguf.dequantize(data, kind_of(name))
    for x in (np.ones((rows, weight.shape[1]), np.float32) * sign for sign in (1, -1)):
        assert_allclose(tenon.block_linear(x, data, name), x @ weight.T, rtol=1e-5)


@pytest.mark.parametrize("name", ["q8_0", "q4_0"])
def test_quantising_gives_ggufs_bytes(name, normal):
    x = normal(200, 64) * np.logspace(-6, 3, 200, dtype=np.float32)[:, None]
    x[0] = 0
    x[1, :32] = np.r_[127, np.arange(31) - 15.5]
    assert_array_equal(tenon.quantize_blocks(x, name), gguf.quantize(x, kind_of(name)))


@pytest.mark.parametrize("scale", [1e-3, 1, 1e4])
def test_each_written_format_is_as_exact_as_its_bits(scale, normal):
    x = scale * normal(64, 256)

    def error(name, values=x):
        return np.mean((rows_of(tenon.quantize_blocks(values, name), name) - values) ** 2)

    assert error("q4_z") < 0.8 * error("q4_0")
    assert error("q8_0") < error("q6_k") < error("q4_0") / 12
    for one_sided in (np.abs(x), -np.abs(x)):
        assert error("q4_z", one_sided) < 0.3 * error("q4_0", one_sided)
    assert error("q6_k", x / scale * 1e-5) < error("q4_0", x / scale * 1e-5)
    assert error("q4_z", 0 * x) == error("q6_k", 0 * x) == 0


@pytest.mark.parametrize(("bits", "block", "terms"), [(4, 16, 80), (4, 128, 300), (8, 32, 70)])
@pytest.mark.parametrize("has_zero_points", [False, True])
def test_scales_apart_are_matmulnbits(bits, block, terms, has_zero_points, normal):
    random = np.random.default_rng(2)
    blocks = -(-terms // block)
    arrays = {"data": random.integers(0, 256, (19, blocks, block * bits // 8), np.uint8)}
    arrays["scales"] = normal(19, blocks) / 2**bits
    if has_zero_points:
        arrays["zero_points"] = random.integers(0, 256, (19, -(-blocks * bits // 8)), np.uint8)
    model = onnx.parser.parse_model(f"""
        <ir_version: 9, opset_import: ["" : 17, "com.microsoft" : 1]>
        net (float[3, {terms}] x) => (float[3, 19] y) {{
          y = com.microsoft.MatMulNBits<K = {terms}, N = 19, bits = {bits}, block_size = {block}>
              (x, {", ".join(arrays)})
        }}""")
    model.graph.initializer.extend(onnx.numpy_helper.from_array(v, k) for k, v in arrays.items())
    x = normal(3, terms)
    (expected,) = onnxruntime.InferenceSession(model.SerializeToString()).run(None, {"x": x})
    for round_x, tolerance in ((False, 1e-5), (True, 1e-2)):
        y = tenon.block_linear(x, format=f"bits{bits}", round_x=round_x, **arrays)
        assert_allclose(y, expected, atol=tolerance * np.abs(expected).max())


@pytest.mark.parametrize("window", [0, 1, 100])
def test_attention_over_a_cache_is_attention(window, normal):
    query, key, value = normal(300, 6, 24), normal(300, 2, 24), normal(300, 2, 24)
    behind = np.arange(300)[:, None] - np.arange(300)
    mask = (behind >= 0) & (behind < (window or 300))
    heads = (each.swapaxes(0, 1)[None] for each in (query, key, value))
    expected = tenon.attention(*heads, mask).numpy()[0].swapaxes(0, 1)

    cache = tenon.key_value_cache(2, 24, 300, "f32")
    cache.fill(np.nan)  # Nothing past a sequence's end may be read.
    whole = tenon.cached_attention(query, key, value, [[0, 300]], [cache], window=window)
    assert_allclose(whole, expected, atol=1e-5)
    for first, end in zip((0, 1, 17, 128, 129, 250), (1, 17, 128, 129, 250, 300), strict=True):
        rows = [each[first:end] for each in (query, key, value)]
        part = tenon.cached_attention(*rows, [[first, end - first]], [cache], window=window)
        assert_array_equal(part, whole[first:end])
        tenon.write_to_cache(cache, *rows[1:], first)


@pytest.mark.parametrize(
    ("options", "weights"),
    [
        ({}, [1, 4, 0, 2, 3]),
        ({"temperature": 0.5}, [1, 16, 0, 4, 9]),
        ({"top_k": 3}, [0, 4, 0, 2, 3]),
        ({"top_p": 0.69}, [0, 4, 0, 0, 3]),
        ({"top_p": 0.71}, [0, 4, 0, 2, 3]),
        ({"top_k": 3, "top_p": 0.75}, [0, 4, 0, 0, 3]),
    ],
)
def test_sampling_follows_the_probabilities(options, weights):
    logits = np.tile(tenon.log(np.float32([1, 4, 0, 2, 3])), (40000, 1))
    generator = tenon.Generator(5)
    drawn = tenon.sample(logits, generator, **options).numpy()
    shares = np.bincount(drawn, minlength=5) / len(drawn)
    assert_allclose(shares, np.divide(weights, sum(weights)), rtol=0.06)
    assert_array_equal(tenon.sample(logits, tenon.Generator(5), **options), drawn)
    assert (tenon.sample(logits, generator, **options).numpy() != drawn).any()
