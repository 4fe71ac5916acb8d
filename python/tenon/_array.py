"""The array type."""

from __future__ import annotations

import importlib
import math
from collections.abc import Callable, Iterator, Sequence
from types import ModuleType
from typing import Any, Literal

import numpy as np

from tenon import _native, ops, sized
from tenon._dtypes import FLOATING, STORAGE, DType, DTypeLike, dtype_name
from tenon._errors import InvalidArgument
from tenon._exchange import bits_of, convert, to_numpy
from tenon._indexing import Index, read, update_source, write
from tenon._types import ArrayLike, Integers, NumPyArray

CPU = (1, 0)  # DLPack's device.


# NumPy would hand these of its functions to the methods of their names, and so return NDArrays.
KEPT_BY_NUMPY = """all amax amin any argmax argmin argsort around clip cumprod cumsum diagonal
    max mean min nonzero prod repeat round squeeze std sum swapaxes var"""


def is_operand(value: object) -> bool:
    known = (float, int, _native.Size, _native.Array, np.number, np.bool_, list, tuple)
    return isinstance(value, known) or hasattr(value, "__dlpack__")


def true_divide(a: ArrayLike, b: ArrayLike, out: NDArray | None = None) -> NDArray:
    if any(isinstance(each, NDArray) and each.dtype not in FLOATING for each in (a, b)):
        raise InvalidArgument("/ needs floating arrays: use astype, or tenon.divide to truncate")
    return ops.divide(a, b, out=out)


def method(
    function: Callable[..., NDArray], reflected: bool = False, in_place: bool = False
) -> Callable[[NDArray, ArrayLike], NDArray]:
    def apply(self: NDArray, other: ArrayLike) -> NDArray:
        if not is_operand(other):
            return NotImplemented  # type: ignore[no-any-return]
        if in_place:
            is_followed = self.requires_grad or (isinstance(other, NDArray) and other.requires_grad)
            is_plain = self.is_writable and not is_followed
            if not is_plain and update_source(self, lambda values: function(values, other)):
                return self
            return function(self, other, out=self)
        return function(other, self) if reflected else function(self, other)

    return apply


def integers(values: tuple[Any, ...]) -> Any:
    """Takes `f(2, 3)` and `f((2, 3))` alike."""
    return values[0] if len(values) == 1 else values


def for_totals(x: NDArray, axis: int | None) -> NDArray:
    """In the dtype that `sum` gives."""
    wide = x if x.dtype in (*FLOATING, "u64") else x.astype("i64")
    return wide.flatten() if axis is None else wide


def for_numpy(value: Any) -> Any:
    return np.asarray(value) if isinstance(value, NDArray) else value


def is_guarded(array: NDArray) -> bool:
    """Whether it requires gradients for another reason than that a compiled function gave it."""
    return array.requires_grad and not _native.follows_compiled_call(array)


def restore(bits: NumPyArray, dtype: DType, requires_grad: bool) -> NDArray:
    array = _native.borrow(bits, dtype).copy()
    return array.set_requires_grad() if requires_grad else array


class NDArray(_native.Array):
    """An array with a shape, a dtype and a memory layout. Views of it share its storage.

    `tenon.array`, `tenon.asarray`, `tenon.zeros` and their like make one.
    """

    __module__ = "tenon"
    __slots__ = ("_source",)
    _source: tuple[Callable[[], NDArray | None], list[Any]] | None
    __array_priority__ = 100  # NumPy's operators defer to this class's.

    def __init__(self, *arguments: object) -> None:
        raise InvalidArgument("make an NDArray with tenon.array, tenon.asarray or tenon.empty")

    @property
    def shape(self) -> tuple[int, ...]:
        return _native.shape(self)

    @property
    def dtype(self) -> DType:
        return _native.dtype(self)

    @property
    def ndim(self) -> int:
        return _native.rank(self)

    @property
    def size(self) -> int:
        """The number of elements."""
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * STORAGE[self.dtype].itemsize

    @property
    def layout(self) -> str:
        """How the elements lie now: "row-major", "channels-last", or the strides."""
        return _native.layout(self)

    @property
    def is_contiguous(self) -> bool:
        return _native.is_contiguous(self)

    @property
    def is_writable(self) -> bool:
        """False for broadcast views, read-only borrowed memory and reshapes that had to copy."""
        return _native.is_writable(self)

    @property
    def requires_grad(self) -> bool:
        """Whether this array requires gradients, or was computed from one that does."""
        return _native.requires_grad(self)

    @requires_grad.setter
    def requires_grad(self, required: bool) -> None:
        self.set_requires_grad(required)

    def set_requires_grad(self, required: bool = True) -> NDArray:
        """Makes `grad` able to differentiate with respect to this array, and returns it."""
        _native.set_requires_grad(self, required)
        self._source = None  # Its gradient is no longer that of the array it was cut from.
        return self

    def detach(self) -> NDArray:
        """A view of the same elements through which no gradient flows."""
        return _native.detach(self)

    def shares_storage(self, other: NDArray) -> bool:
        """Whether both arrays are views of one storage."""
        return _native.shares_storage(self, other)

    def freeze(self) -> None:
        """Promises that no other library will write this memory, so packed copies can be reused."""
        _native.freeze(self)

    def copy(self) -> NDArray:
        """A row-major copy."""
        return _native.copy(self)

    def astype(self, dtype: DTypeLike) -> NDArray:
        """This array if it has `dtype`, else a copy that has."""
        name = dtype_name(dtype)
        return self if name == self.dtype else _native.astype(self, name)

    def to_layout(self, layout: Literal["row-major", "channels-last"]) -> NDArray:
        """These elements if they have `layout`, else a copy that has."""
        return _native.to_layout(self, layout)

    def contiguous(self) -> NDArray:
        return self.to_layout("row-major")

    def copy_from(self, source: ArrayLike) -> None:
        """Overwrites the elements with those of `source`, broadcast and cast as needed."""
        _native.copy_from(self, convert(source, dtype=self.dtype))

    def fill(self, value: float) -> None:
        self.copy_from(value)

    def reshape(self, *shape: Integers | sized.Size | Sequence[sized.Size]) -> NDArray:
        sizes = integers(shape)
        if isinstance(sizes, list | tuple) and _native.Size in map(type, sizes):
            return sized.reshape(self, sizes)
        return ops.reshape(self, sizes)

    def transpose(self, *order: Integers) -> NDArray:
        return ops.transpose(self, integers(order))

    @property
    def T(self) -> NDArray:
        return ops.transpose(self)

    @property
    def mT(self) -> NDArray:
        """A view with the last two axes exchanged."""
        return ops.swap_axes(self, -2, -1)

    @property
    def device(self) -> str:
        return "cpu"

    def to_device(self, device: str, /, *, stream: None = None) -> NDArray:
        if device != "cpu" or stream is not None:
            raise InvalidArgument(f"Tenon's arrays stay on the device 'cpu', not {device!r}")
        return self

    def flatten(self, first: int = 0, last: int = -1) -> NDArray:
        """Merges the axes from `first` to `last`. Unlike `tenon.flatten`, by default all."""
        return ops.flatten(self if self.ndim > 0 else self.reshape(1), first, last)

    def cumsum(self, axis: int | None = None) -> NDArray:
        """The running sums along an axis, or of all elements in row-major order."""
        return ops.cumsum(for_totals(self, axis), axis or 0)

    def cumprod(self, axis: int | None = None) -> NDArray:
        """The running products along an axis, or of all elements in row-major order."""
        return ops.cumprod(for_totals(self, axis), axis or 0)

    def nonzero(self) -> tuple[NDArray, ...]:
        """For each axis the positions of the elements that are not zero, as an index."""
        return tuple(ops.nonzero(self))

    def clip(self, min: ArrayLike | None = None, max: ArrayLike | None = None) -> NDArray:
        """The elements held between two numbers or arrays."""
        raised = self.copy() if min is None else ops.maximum(self, min)
        return raised if max is None else ops.minimum(raised, max)

    # These are the functions of the same names.
    abs = ops.abs
    all = ops.all
    any = ops.any
    argmax = ops.argmax
    argmin = ops.argmin
    argsort = ops.argsort
    ceil = ops.ceil
    cos = ops.cos
    diagonal = ops.diagonal
    exp = ops.exp
    flip = ops.flip
    floor = ops.floor
    isfinite = ops.isfinite
    isinf = ops.isinf
    isnan = ops.isnan
    log = ops.log
    log1p = ops.log1p
    log_softmax = ops.log_softmax
    logsumexp = ops.logsumexp
    matmul = ops.matmul
    max = ops.max
    mean = ops.mean
    median = ops.median
    min = ops.min
    norm = ops.norm
    pow = ops.pow
    prod = ops.prod
    relu = ops.relu
    repeat = ops.repeat
    roll = ops.roll
    round = ops.round
    rsqrt = ops.rsqrt
    sigmoid = ops.sigmoid
    sign = ops.sign
    sin = ops.sin
    softmax = ops.softmax
    sqrt = ops.sqrt
    square = ops.square
    squeeze = ops.squeeze
    std = ops.std
    sum = ops.sum
    tanh = ops.tanh
    tril = ops.tril
    triu = ops.triu
    unsqueeze = ops.unsqueeze
    var = ops.var
    swapaxes = ops.swap_axes

    def numpy(self, writable: bool | None = None) -> NumPyArray:
        """A NumPy array over the same memory, writable if this is and requires no gradient.

        Handing out a writable one stops the reuse of packed copies until `freeze`.
        """
        if writable is None:
            writable = self.is_writable and not is_guarded(self)
        return to_numpy(self, writable)

    def tolist(self) -> Any:
        """The elements as nested lists of Python numbers."""
        plain = self.detach().astype("f32") if self.dtype == "bf16" else self
        return plain.numpy(writable=False).tolist()

    def item(self) -> Any:
        """The only element, as a Python number."""
        if self.size != 1:
            raise InvalidArgument(f"item: needs exactly one element, but the shape is {self.shape}")
        return self.detach().reshape(()).tolist()

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NumPyArray:
        values = self.numpy(writable=False)
        if not copy and (dtype is None or np.dtype(dtype) == values.dtype):
            return self.numpy()
        if copy is False:
            raise InvalidArgument(f"an array of {self.dtype} cannot become {dtype} without a copy")
        return np.array(values, dtype)

    def __array_function__(
        self, function: Any, types: Sequence[type], arguments: Sequence[Any], keywords: Any
    ) -> Any:
        if not all(issubclass(kind, NDArray | np.ndarray) for kind in types):
            return NotImplemented
        if function.__name__ in KEPT_BY_NUMPY.split():
            arguments = tuple(map(for_numpy, arguments))
            keywords = {name: for_numpy(value) for name, value in keywords.items()}
        return np.empty(0).__array_function__(function, (np.ndarray,), arguments, keywords)

    def __array_namespace__(self, /, *, api_version: str | None = None) -> ModuleType:
        """The module `tenon.array_api`, which follows the Python array API standard."""
        namespace = importlib.import_module("tenon.array_api")
        if api_version not in (None, *namespace.VERSIONS):
            raise InvalidArgument(
                f"api_version must be one of {namespace.VERSIONS}, not {api_version!r}"
            )
        return namespace

    def __dlpack__(
        self,
        *,
        stream: object = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        if stream not in (None, -1) or dl_device not in (None, CPU):
            raise BufferError("Tenon's arrays are on the CPU, which has no streams")
        versioned = max_version is not None and max_version[0] >= 1
        if not versioned and not self.is_writable:
            if copy is False:
                raise BufferError("DLPack before 1.0 cannot mark an array as read-only")
            copy = True
        return _native.to_capsule(self.detach().copy() if copy else self, bool(copy), versioned)

    def __dlpack_device__(self) -> tuple[int, int]:
        return CPU

    def __reduce__(self) -> tuple[Any, ...]:
        bits = bits_of(self.detach().copy(), writable=False)
        return restore, (bits, self.dtype, is_guarded(self))

    def __repr__(self) -> str:
        return _native.to_string(self)

    def __format__(self, specification: str) -> str:
        return format(self.item(), specification) if specification else repr(self)

    def __len__(self) -> int:
        if self.ndim == 0:
            raise TypeError("an array without axes has no length")
        return int(sized.shape(self)[0])

    def __iter__(self) -> Iterator[NDArray]:
        return (ops.select(self, 0, position) for position in range(len(self)))

    def __getitem__(self, index: Index) -> NDArray:
        return read(self, index)

    def __setitem__(self, index: Index, value: ArrayLike) -> None:
        write(self, index, convert(value, dtype=self.dtype))

    def __contains__(self, value: ArrayLike) -> bool:
        return is_operand(value) and bool(ops.any(ops.equal(self, value)))

    def __bool__(self) -> bool:
        return bool(self.item())

    def __int__(self) -> int:
        return int(self.item())

    def __float__(self) -> float:
        return float(self.item())

    def __index__(self) -> int:
        if self.ndim > 0 or self.dtype in FLOATING or self.dtype == "bool":
            raise TypeError(f"an array of {self.dtype}{list(self.shape)} is not one integer")
        return int(self.item())

    def __pos__(self) -> NDArray:
        return self.copy()

    def __neg__(self) -> NDArray:
        return ops.negative(self)

    def __abs__(self) -> NDArray:
        return ops.abs(self)

    def __invert__(self) -> NDArray:
        return ops.bitwise_not(self)

    __hash__ = object.__hash__
    __eq__ = method(ops.equal)  # type: ignore[assignment]
    __ne__ = method(ops.not_equal)  # type: ignore[assignment]
    __lt__ = method(ops.less)
    __le__ = method(ops.less_equal)
    __gt__ = method(ops.greater)
    __ge__ = method(ops.greater_equal)

    __add__ = method(ops.add)
    __sub__ = method(ops.subtract)
    __mul__ = method(ops.multiply)
    __truediv__ = method(true_divide)
    __floordiv__ = method(ops.floor_divide)
    __mod__ = method(ops.remainder)
    __pow__ = method(ops.pow)
    __matmul__ = method(ops.matmul)
    __and__ = method(ops.bitwise_and)
    __or__ = method(ops.bitwise_or)
    __xor__ = method(ops.bitwise_xor)
    __lshift__ = method(ops.shift_left)
    __rshift__ = method(ops.shift_right)

    __radd__ = method(ops.add, reflected=True)
    __rsub__ = method(ops.subtract, reflected=True)
    __rmul__ = method(ops.multiply, reflected=True)
    __rtruediv__ = method(true_divide, reflected=True)
    __rfloordiv__ = method(ops.floor_divide, reflected=True)
    __rmod__ = method(ops.remainder, reflected=True)
    __rpow__ = method(ops.pow, reflected=True)
    __rmatmul__ = method(ops.matmul, reflected=True)
    __rand__ = method(ops.bitwise_and, reflected=True)
    __ror__ = method(ops.bitwise_or, reflected=True)
    __rxor__ = method(ops.bitwise_xor, reflected=True)
    __rlshift__ = method(ops.shift_left, reflected=True)
    __rrshift__ = method(ops.shift_right, reflected=True)

    __iadd__ = method(ops.add, in_place=True)
    __isub__ = method(ops.subtract, in_place=True)
    __imul__ = method(ops.multiply, in_place=True)
    __itruediv__ = method(true_divide, in_place=True)
    __ifloordiv__ = method(ops.floor_divide, in_place=True)
    __imod__ = method(ops.remainder, in_place=True)
    __ipow__ = method(ops.pow, in_place=True)
    __iand__ = method(ops.bitwise_and, in_place=True)
    __ior__ = method(ops.bitwise_or, in_place=True)
    __ixor__ = method(ops.bitwise_xor, in_place=True)
    __ilshift__ = method(ops.shift_left, in_place=True)
    __irshift__ = method(ops.shift_right, in_place=True)
