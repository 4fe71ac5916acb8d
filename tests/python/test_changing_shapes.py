"""Models whose shapes change from call to call: decoders, control flow and attention."""

import os

import numpy as np
import onnx
import onnxruntime
import pytest
import tenon
import torch
import transformers
from numpy.testing import assert_allclose, assert_array_equal

from benchmarks.models.decoders import write_decoder

PAST = [f"past_key_values.{layer}.{part}" for layer in (0, 1) for part in ("key", "value")]


def stages(profiler):
    return {row.implementation: row.calls for row in profiler.preparation()}


def parsed(text):
    header = '<ir_version: 8, opset_import: ["" : 17]>'
    return onnx.parser.parse_model(header + text).SerializeToString()


@pytest.fixture(scope="module", params=["sdpa", "eager", "dynamo"])
def decoder(request, tmp_path_factory):
    torch.manual_seed(0)
    config = transformers.LlamaConfig(
        vocab_size=100,
        hidden_size=128,
        intermediate_size=96,
        num_hidden_layers=2,
        num_attention_heads=4,
        num_key_value_heads=2,
        initializer_range=0.1,
        attn_implementation="eager" if request.param == "eager" else "sdpa",
    )
    path = tmp_path_factory.mktemp("decoder") / "decoder.onnx"
    write_decoder(transformers.LlamaForCausalLM(config), path, dynamo=request.param == "dynamo")
    return path


def feeds(cache, count, seed=0):
    batch, _, past, _ = cache[0].shape
    mask = np.ones((batch, past + count), np.int64)
    mask[1:, 1:2] = 0
    return {
        "input_ids": np.random.default_rng([past, seed]).integers(0, 100, (batch, count)),
        "attention_mask": mask,
        "position_ids": np.tile(np.arange(past, past + count), (batch, 1)),
        **dict(zip(PAST, cache, strict=True)),
    }


def step(model, cache, count=1, seed=0):
    logits, *present = model.run(feeds(cache, count, seed)).values()
    return logits, present


def prompted(model, batch=1, tokens=3):
    cache = step(model, [np.zeros((batch, 2, 0, 32), np.float32)] * 4, 70)[1]
    for _ in range(tokens):
        cache = step(model, cache)[1]
    return cache


@pytest.mark.parametrize("batch", [1, 2])
def test_a_decoder_is_optimised_once_and_copies_little(decoder, batch):
    model, session = tenon.load(decoder), onnxruntime.InferenceSession(decoder)
    cache = prompted(model, batch)
    with tenon.Profiler() as profiler:
        for _ in range(40):
            expected = session.run(None, feeds(cache, 1))
            logits, cache = step(model, cache)
            for ours, theirs in zip([logits, *cache], expected, strict=True):
                assert_allclose(ours, theirs, atol=1e-4)
    assert stages(profiler) == {"bind": 40}
    assert sum("attention" in call.op for call in profiler.calls()) == 2 * 40
    copied = sum(call.bytes_reordered for call in profiler.calls())
    assert copied < 4 * sum(part.nbytes for part in cache)


def test_a_grown_cache_gives_the_bits_of_a_fresh_load(decoder):
    model = tenon.load(decoder)
    cache = prompted(model, tokens=20)
    for count in (1, 5):
        afresh = step(tenon.load(decoder), [part.copy() for part in cache], count)[0]
        assert_array_equal(step(model, cache, count)[0], afresh)


def test_beams_fork_from_older_caches(decoder):
    model, copying = tenon.load(decoder), tenon.load(decoder, grow_in_place=False)
    beams = [prompted(model)]
    copies = [[part.copy() for part in beams[0]]]
    for seed, parent in enumerate([0, 0, 1, 3, 2, 0, 4, 4, 8]):
        logits, cache = step(model, beams[parent], seed=seed)
        expected, copy = step(copying, copies[parent], seed=seed)
        assert_array_equal(logits, expected)
        assert copy[0].flags.c_contiguous and not np.shares_memory(copy[0], copies[parent][0])
        beams.append(cache)
        copies.append(copy)
    for cache, copy in zip(beams, copies, strict=True):
        assert_array_equal(cache, copy)


def test_a_cache_may_be_edited_between_steps(decoder):
    model = tenon.load(decoder)
    cache = prompted(model)
    cache[0][:, :, 5] = 3
    cut = [part[:, :, :60] for part in cache]
    for given in (cache, cut):
        copy = [part.copy() for part in given]
        assert_array_equal(step(model, given)[0], step(model, copy)[0])
        assert_array_equal(given, copy)


def test_a_write_to_one_cache_reaches_no_other(decoder):
    model = tenon.load(decoder)
    past = prompted(model)
    present, before = step(model, past)[1], np.array(past)
    arrays = list(model.run_arrays(feeds(present, 1)).values())[1:]
    after = np.array(present)
    assert not present[0].flags.c_contiguous
    present[0][:] = 1
    past[1][:] = 2
    assert_array_equal(past[0], before[0])
    assert_array_equal(present[1], after[1])
    assert_array_equal([part.numpy()[:, :, :-1] for part in arrays], after)
    # Later caches take the places of those that were written.
    del past, present, arrays
    cache = list(after)
    for _ in range(8):
        cache = step(model, cache)[1]
        assert_array_equal(np.array(cache)[..., : after.shape[3], :], after)
        cache[0][:, :, 0] = after[0][:, :, 0]


def test_a_parent_and_its_child_grow_one_cache_apart(decoder):
    model = tenon.load(decoder, threads=1)
    past = prompted(model)
    mine = step(model, [part.copy() for part in past], seed=1)[1]
    turn, done = os.pipe()
    if (child := os.fork()) == 0:
        os.read(turn, 1)
        step(model, past, seed=2)
        os._exit(0)
    present = step(model, past, seed=1)[1]
    os.write(done, b".")
    assert os.waitpid(child, 0)[1] == 0
    assert_array_equal(present, mine)


CONTROL = {
    "after NonZero": """
        g (float[n, 4] x) => (float[m, 4] y) <float zero = {0}, int64[1] one = {1}> {
          total = ReduceSum<keepdims = 0>(x, one)
          positive = Greater(total, zero)
          where = NonZero(positive)
          where_t = Transpose(where)
          rows = GatherND(x, where_t)
          y = Softmax(rows)
        }""",
    "after a length from data": """
        g (float[n, 4] x) => (float[m] y) <int64 zero = {0}, int64 one = {1}> {
          shape = Shape(x)
          ones = ConstantOfShape<value = float[1] {1}>(shape)
          shifted = Add(x, ones)
          total = ReduceSum<keepdims = 0>(shifted)
          length = Cast<to = 7>(total)
          positions = Range(zero, length, one)
          y = Cast<to = 1>(positions)
        }""",
    "inside Loop": """
        g (float[n, 4] x) => (float[m, 4] y) <int64 turns = {6}, bool go = {1}> {
          y = Loop(turns, go, x) <body = b (int64 i, bool on, float[k, 4] old)
                                        => (bool still, float[l, 4] new) {
            still = Identity(on)
            last = ReduceMean<axes = [0]>(old)
            row = Tanh(last)
            new = Concat<axis = 0>(old, row)
          }>
        }""",
}


@pytest.mark.parametrize("name", CONTROL)
def test_segments_are_optimised_once(name, normal):
    file = parsed(CONTROL[name])
    model, session = tenon.load(file), onnxruntime.InferenceSession(file)
    model.run({"x": normal(20, 4)})
    with tenon.Profiler() as profiler:
        for length in range(21, 60, 3):
            x = {"x": normal(length, 4)}
            assert_allclose(model.run(x)["y"], session.run(None, x)[0], atol=1e-5)
    assert list(stages(profiler)) == ["bind"]


LOWEST = float(np.finfo(np.float32).min)


def repeated(heads):
    batch, count, length, size = tenon.sized.shape(heads)
    spread = tenon.sized.broadcast_to(heads[:, :, None], (batch, count, 2, length, size))
    return spread.reshape(batch, 2 * count, length, size)


def scores(q, k):
    return q @ tenon.swap_axes(k, -1, -2) * 0.25


# The key heads, and the result for queries, keys, values, a bool mask and an added one.
SPELLINGS = {
    "where": (4, lambda q, k, v, b, _: tenon.softmax(tenon.where(b, scores(q, k), LOWEST)) @ v),
    "fill": (4, lambda q, k, v, b, _: tenon.softmax(tenon.where(b, -1e9, scores(q, k))) @ v),
    "two masks": (
        4,
        lambda q, k, v, _, m: tenon.softmax(scores(q, k) + m + tenon.swap_axes(m, 2, 3)) @ v,
    ),
    "both kinds": (
        4,
        lambda q, k, v, b, m: tenon.softmax(tenon.where(b, scores(q, k), LOWEST) + m) @ v,
    ),
    "shared head": (1, lambda q, k, v, _, m: tenon.softmax(scores(q, k) + m) @ v),
    "expanded": (2, lambda q, k, v, _, m: tenon.softmax(scores(q, repeated(k)) + m) @ repeated(v)),
}


@pytest.mark.parametrize("open_axes", [None, {0: 2, 1: 2, 2: 2, 3: 3, 4: 3}])
@pytest.mark.parametrize("name", SPELLINGS)
def test_attention_needs_linear_memory(name, open_axes, normal):
    key_heads, function = SPELLINGS[name]
    compiled = tenon.compile(function, open_axes=open_axes, threads=1)

    def inputs(length):
        flags = normal(3, 1, 1, length) > 0
        flags[1], flags[2] = True, False
        keys = [normal(3, key_heads, length, 16) for _ in "kv"]
        return [normal(3, 4, length, 16), *keys, flags, normal(3, 1, 1, length)]

    for length in (70, 2, 1):
        given = inputs(length)
        expected = function(*map(tenon.asarray, given))
        assert_allclose(compiled(*given), expected, atol=1e-5)
    assert compiled.prepare(*inputs(4000)).arena_bytes < 4000 * 4000 // 4


@pytest.mark.parametrize(
    "use",
    [
        lambda x, n: x / n,
        lambda x, n: n * x,
        lambda x, n: x * (n**-0.5 + n * 0.5 + 1 / n + abs(3 - n) % 2),
        lambda x, n: x + (n in {4, 8}) + 2 * (n == 4.0) + 4 * (n < 4.5) + len(f"{n}{n!s}"),
    ],
)
def test_an_open_size_serves_as_any_int(use, normal):
    def function(x):
        return use(x, tenon.sized.shape(x)[0])

    compiled = tenon.compile(function, open_axes={0: 0})
    for x in map(normal, (4, 5, 11)):
        assert_allclose(compiled(x), function(tenon.asarray(x)), rtol=1e-6, atol=1e-6)


def test_a_function_works_on_open_sizes(normal):
    traces = []

    def function(x):
        traces.append(x.ndim)
        batch, length, width = tenon.sized.shape(x)
        heads = x.reshape(batch, length, 2, width // 2)[:, length // 2 : length - 1]
        return heads + tenon.sized.arange(width // 2).astype("f32") * (2 if batch > 3 else 1)

    compiled = tenon.compile(function, open_axes={0: (0, 1)})
    inputs = [normal(batch, length, 6) for batch in (2, 3, 4, 5) for length in (7, 8, 13)]
    results = [compiled(x) for x in inputs]
    assert len(traces) == 2
    for x, result in zip(inputs, results, strict=True):
        assert_array_equal(result, function(tenon.asarray(x)))
    with pytest.raises(tenon.InvalidArgument, match="open_axes must be a dict"):
        tenon.compile(function, open_axes=[0])
