"""Arrays to and from other libraries, sharing memory wherever Tenon can address it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from tenon import _native
from tenon._dtypes import FLOATING, STORAGE, DType, DTypeLike, dtype_name, numpy_dtype
from tenon._errors import Error, InvalidArgument
from tenon._types import ArrayLike, NumPyArray

if TYPE_CHECKING:
    from tenon._array import NDArray


class Memory:
    """Shows NumPy some elements, and keeps their owner alive as the base of its arrays."""

    def __init__(
        self,
        owner: object,
        address: int,
        shape: tuple[int, ...],
        strides: Sequence[int],
        dtype: DType,
        read_only: bool,
    ) -> None:
        self.owner = owner
        stored = STORAGE[dtype]
        self.__array_interface__ = {
            "version": 3,
            "data": (address, read_only),
            "shape": shape,
            "strides": tuple([stride * stored.itemsize for stride in strides]),
            "typestr": stored.str,
        }

    def bits(self) -> NumPyArray:
        interface: dict[str, Any] = self.__array_interface__
        if 0 in interface["shape"]:  # The address may be null, which NumPy takes for none.
            return np.empty(interface["shape"], interface["typestr"])
        return np.asarray(self)


def bits_of(array: NDArray, writable: bool) -> NumPyArray:
    """A view of the elements, which for bf16 are unsigned integers."""
    address, strides = _native.expose(array, writable)
    return Memory(array, address, array.shape, strides, array.dtype, not writable).bits()


def to_numpy(array: NDArray, writable: bool) -> NumPyArray:
    bits = bits_of(array, writable)
    return bits.view(numpy_dtype("bf16")) if array.dtype == "bf16" else bits


def result_to_numpy(result: NDArray) -> NumPyArray:
    """As `result.numpy()`, but a cache that grew in place stays there."""
    lent = _native.lend_result(result)
    return result.numpy() if lent is None else lent


def obstacle_to_sharing(array: NumPyArray) -> str | None:
    if not array.dtype.isnative:
        return "its byte order is not this machine's"
    flags = array.flags
    if not flags.aligned:
        return "it is not aligned"
    if not flags.c_contiguous and min(array.strides) < 0:
        for size, stride in zip(array.shape, array.strides, strict=True):
            if size > 1 and stride < 0:
                return "it has a negative stride"
    return None


def from_numpy(array: NumPyArray, dtype: DType, must_share: bool) -> NDArray:
    if array.size == 0:
        return _native.empty(array.shape, dtype)
    if obstacle := obstacle_to_sharing(array):
        if must_share:
            raise InvalidArgument(f"the array's memory cannot be shared, because {obstacle}")
        array = array.astype(array.dtype.newbyteorder("="), order="C")
        array.flags.writeable = False  # A write would not reach the caller's array.
    return _native.borrow(array.view(np.uint16) if dtype == "bf16" else array, dtype)


def import_dlpack(source: Any, must_share: bool) -> NDArray:
    # PyTorch negates lazily, and exports the elements as they were before.
    if hasattr(source, "is_neg") and source.is_neg():
        if must_share:
            raise InvalidArgument("the tensor's negation is pending: call resolve_neg() first")
        source = source.resolve_neg()
    if hasattr(source, "__dlpack__"):
        try:
            try:
                source = source.__dlpack__(max_version=(1, 0))
            except TypeError:  # A producer from before DLPack 1.0.
                source = source.__dlpack__()
        except (BufferError, RuntimeError) as error:
            raise InvalidArgument(f"the array refuses to be shared: {error}") from error
    owner, address, shape, strides, dtype, read_only = _native.from_capsule(source)
    bits = Memory(owner, address, shape, strides, dtype, read_only).bits()
    return from_numpy(bits, dtype, must_share)


def holds_gradients(values: Any) -> bool:
    """Whether nested lists hold an array that requires gradients, which NumPy would drop."""
    if isinstance(values, _native.Array):
        return _native.requires_grad(values)
    if not isinstance(values, list | tuple) or set(map(type, values)) <= {float, int, bool}:
        return False
    return any(map(holds_gradients, values))


def from_values(values: Any, dtype: DType | None) -> NDArray:
    if holds_gradients(values):
        parts = [convert(each, dtype=dtype) for each in values]
        common = dtype if dtype in FLOATING else next(x.dtype for x in parts if x.requires_grad)
        stacked: NDArray = _native.operators.stack(
            [x.astype(common) for x in parts], 0, None, "write"
        )
        return stacked
    try:
        array = np.asarray(values)
        kinds = "biuf" if dtype in FLOATING else "biu"
        if dtype and dtype != "bf16" and (array.dtype.kind in kinds or array.size == 0):
            # From the values again, so that NumPy refuses an integer that the dtype cannot hold.
            array = np.asarray(values, STORAGE[dtype])
    except (TypeError, ValueError, OverflowError) as error:
        raise InvalidArgument(f"cannot make an array of these values: {error}") from None
    if array.dtype.kind in "OSU":
        raise InvalidArgument(f"cannot make an array of numbers of this {type(values).__name__}")
    is_plain = isinstance(values, float | list | tuple) and not isinstance(values, np.generic)
    if is_plain and array.dtype == np.float64 and dtype is None:
        array = array.astype(np.float32)
    result = from_numpy(array, dtype_name(array.dtype), must_share=False)
    if is_plain:  # No one else holds this memory.
        result.freeze()
    return result


def convert(value: Any, must_share: bool = False, dtype: DType | None = None) -> NDArray:
    """Any array as an NDArray. `dtype` is only for values that have none, such as lists."""
    if isinstance(value, np.ndarray):
        return from_numpy(value, dtype_name(value.dtype), must_share)
    if isinstance(value, _native.Array):
        return value  # type: ignore[return-value]
    if hasattr(value, "__dlpack__") and not isinstance(value, np.generic):
        return import_dlpack(value, must_share)
    if must_share:
        raise InvalidArgument(f"a {type(value).__name__} has no memory to share; give an array")
    return from_values(value, None if isinstance(value, np.generic) else dtype)


def as_argument(value: Any, function: str, name: str, for_writing: bool) -> NDArray:
    """As `convert`, with errors that name the function and its parameter."""
    try:
        return convert(value, for_writing)
    except Error as error:
        raise type(error)(f"{function}: {name}: {error}") from None


def asarray(value: ArrayLike, dtype: DTypeLike = None) -> NDArray:
    """An array of the values of a NumPy array, a tensor, a number or nested lists.

    It shares an array's memory, unless the dtype changes. With a negative stride, a foreign byte
    order or no alignment it is a read-only copy. Python's floats become f32 and its integers i64.
    """
    if dtype is None:
        return convert(value)
    return convert(value, dtype=dtype_name(dtype)).astype(dtype)


def array(value: ArrayLike, dtype: DTypeLike = None) -> NDArray:
    """As `asarray`, but always a row-major copy in Tenon's own memory, as weights should be."""
    return asarray(value, dtype).copy()


def from_dlpack(source: Any) -> NDArray:
    """An array over the memory of a DLPack producer or capsule. It never copies."""
    if isinstance(source, np.ndarray | _native.Array):
        return convert(source, must_share=True)
    return import_dlpack(source, must_share=True)
