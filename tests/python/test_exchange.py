import gc
import weakref

import ml_dtypes
import numpy as np
import pytest
import tenon
import torch
from numpy.testing import assert_allclose, assert_array_equal

DTYPES = ["float32", "float64", "float16", "int8", "uint8", "int32", "int64", "bool"]


def unaligned(a):
    result = np.zeros(a.nbytes + 1, np.uint8)[1:].view(a.dtype).reshape(a.shape)
    result[...] = a
    return result


def read_only(a):
    a.flags.writeable = False
    return a


def record_field(a):
    records = np.zeros(a.shape, [("value", a.dtype), ("flag", np.uint8)])
    records["value"] = a
    return records["value"]


SHARED = {
    "transposed": lambda a: a.T,
    "strided": lambda a: a[1:, ::2],
    "broadcast": lambda a: np.broadcast_to(a[0], (3, 6)),
    "overlapping": lambda a: np.lib.stride_tricks.sliding_window_view(a[0], 3),
    "read-only": read_only,
    "reversed axis of one": lambda a: a[:1][::-1],
}
COPIED = {
    "reversed": lambda a: a[::-1, ::-2],
    "unaligned": unaligned,
    "big-endian": lambda a: a.astype(">f4"),
    "record field": record_field,
}


@pytest.mark.parametrize("dtype", [*DTYPES, ml_dtypes.bfloat16])
def test_numpy_shares_memory_both_ways(dtype):
    a = np.zeros((2, 3), dtype)
    x = tenon.asarray(a)
    a[0, 1] = 1
    x[1, 2] = 1
    assert x.tolist() == a.tolist() == [[0, 1, 0], [0, 0, 1]]
    for back in (x.numpy(), np.asarray(x)):
        assert (back.dtype, back.ctypes.data, back.flags.writeable) == (
            a.dtype,
            a.ctypes.data,
            True,
        )
    assert not np.shares_memory(np.array(x), a)
    assert not np.shares_memory(tenon.array(a).numpy(), a)


@pytest.mark.parametrize("dtype", [*DTYPES, "bfloat16"])
def test_torch_shares_memory_both_ways(dtype):
    tensor = torch.zeros(3, 4, dtype=getattr(torch, dtype)).T[1:]
    x = tenon.from_dlpack(tensor)
    x[0, 1] = 1
    assert tensor[0].tolist() == [0, 1, 0]
    assert x.dtype == tenon.zeros(1, tensor.dtype).dtype
    back = torch.from_dlpack(x)
    assert (back.dtype, back.data_ptr()) == (tensor.dtype, tensor.data_ptr())
    assert back.stride() == tensor.stride()


@pytest.mark.parametrize("kind", [*SHARED, *COPIED])
def test_awkward_inputs_give_the_right_answer(normal, kind):
    a = (SHARED | COPIED)[kind](normal(4, 6))
    assert_array_equal(tenon.relu(a), np.maximum(a, 0))
    assert_allclose(tenon.matmul(a, a.T), a @ a.T, atol=1e-5)
    assert np.shares_memory(tenon.asarray(a).numpy(), a) == (kind in SHARED)


@pytest.mark.parametrize("kind", [*COPIED, "broadcast", "read-only"])
def test_a_result_is_never_written_to_a_copy_or_to_read_only_memory(normal, kind):
    a = (SHARED | COPIED)[kind](normal(4, 6))
    before = a.copy()
    with pytest.raises(tenon.InvalidArgument, match=r"cannot be shared|read-only"):
        tenon.relu(np.ones(a.shape, np.float32), out=a)
    assert_array_equal(a, before)


def test_outputs_may_overlap_inputs_that_were_borrowed_separately(normal):
    a = normal(64, 64)
    product = a @ a
    tenon.matmul(a, a, out=a)
    assert_allclose(a, product, atol=1e-4)
    shifted = -a[:-1]
    tenon.negative(a[:-1], out=a[1:])
    assert_array_equal(a[1:], shifted)


@pytest.mark.parametrize("shape", [(), (0,), (2, 0, 3)])
def test_scalars_and_empty_arrays_cross(shape):
    for x in (tenon.asarray(np.ones(shape, "f4")), tenon.asarray(torch.ones(shape))):
        assert x.numpy().shape == np.from_dlpack(x).shape == torch.from_dlpack(x).shape == shape


def test_read_only_arrays_stay_so():
    x = tenon.broadcast_to(tenon.ones(1), (2, 2))
    assert not x.numpy().flags.writeable and not np.from_dlpack(x).flags.writeable
    assert not tenon.from_dlpack(x.__dlpack__(max_version=(1, 0))).is_writable
    assert tenon.from_dlpack(x.__dlpack__()).is_contiguous
    with pytest.raises(BufferError):
        x.__dlpack__(copy=False)


def test_what_cannot_be_shared_is_refused():
    capsule = tenon.ones(2).__dlpack__()
    assert tenon.from_dlpack(capsule).tolist() == [1, 1]
    for source, words in [
        (capsule, "not used yet"),
        (torch.ones(2, requires_grad=True), "detach"),
        (torch.ones(2, dtype=torch.complex64), "no dtype"),
        (np.ones(2, np.complex64), "no dtype complex64"),
        (np.ones(3)[::-1], "negative stride"),
    ]:
        with pytest.raises(tenon.Error, match=words):
            tenon.from_dlpack(source)


def test_a_tensor_with_a_pending_negation_keeps_its_values():
    tensor = torch.tensor([1 + 2j]).conj().imag
    assert tensor.is_neg()
    assert tenon.asarray(tensor).tolist() == [-2]


def test_a_lender_lives_exactly_as_long_as_its_views():
    a = np.arange(6.0)
    lender = weakref.ref(a)
    last = torch.from_dlpack(tenon.asarray(a)[2:])
    del a
    gc.collect()
    assert lender() is not None and last.tolist() == [2, 3, 4, 5]
    del last
    tenon.zeros(1)  # PyTorch lets go without the interpreter's lock, which postpones the release.
    assert lender() is None


def test_exports_give_their_memory_back():
    gc.collect()
    before = tenon.memory_stats().live_bytes
    for export in (np.asarray, np.from_dlpack, torch.from_dlpack, tenon.NDArray.__dlpack__):
        held = export(tenon.empty(1000))
        assert tenon.memory_stats().live_bytes >= before + 4000
        del held
        assert tenon.memory_stats().live_bytes == before


@pytest.mark.parametrize("export", [np.asarray, np.from_dlpack, torch.from_dlpack])
def test_packed_weights_follow_writes_from_outside(export):
    x, weight = tenon.randn((1, 32, 14, 14), 1), tenon.randn((32, 32, 3, 3), 2)
    expected = tenon.conv(x, weight).numpy()
    outside = export(weight)
    for factor in (2, 4):
        outside *= 2
        assert_allclose(tenon.conv(x, weight), factor * expected, atol=1e-3)
