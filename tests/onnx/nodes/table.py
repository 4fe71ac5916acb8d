"""The words in which rows are written. A row is one node, with its inputs and attributes.

An input is None if it is left out. Otherwise it is one of these, or a function that gives one from
the size `N` and the dtype of the case:

- `X`, `Any` or `Of`, whose dtype goes through all that the schema allows and Tenon has;
- an array, which is an initializer, or Python integers, which make one of i64;
- `Fed(array)`, which is given to the run.
"""

from dataclasses import dataclass, field, replace

import ml_dtypes
import numpy as np

F32, F64, F16, BF16 = map(np.dtype, (np.float32, np.float64, np.float16, ml_dtypes.bfloat16))
I8, U8, I32, I64, BOOL = map(np.dtype, (np.int8, np.uint8, np.int32, np.int64, np.bool_))
I16, U16, U32, U64 = map(np.dtype, (np.int16, np.uint16, np.uint32, np.uint64))
HALVES = (F16, BF16)
FLOATS = (F32, F64, *HALVES)
INTEGERS = (I64, I32, I8, U8, I16, U16, U32, U64)
DTYPES = (*FLOATS, *INTEGERS, BOOL)

# In a shape: a size that is tried as 3, 1 and 0.
N = "N"


def limits(dtype):
    """Values at the ends of a dtype and around zero, and integers that no float holds."""
    if dtype == BOOL:
        return np.array([False, True])
    if dtype in FLOATS:
        info = ml_dtypes.finfo(dtype)
        sizes = [0, float(info.tiny), float(info.eps), 0.5, 1, 2.5, 100, float(info.max), np.inf]
        return np.array([*sizes, *(-size for size in sizes), np.nan]).astype(dtype)
    info = np.iinfo(dtype)
    values = [info.min, info.min + 1, -(2**53) - 1, -3, -1, 0, 1, 2, 2**24 + 1, 2**53 + 1]
    values = {*values, info.max - 1, info.max}
    return np.array(sorted(v for v in values if info.min <= v <= info.max), dtype)


class Swept:
    """An input that has the dtype of the case."""

    is_fed = True


class X(Swept):
    """Random values from `low` to `high`; integers go three times as far."""

    def __init__(self, *shape, low=-2, high=2):
        self.shape, self.low, self.high = shape, low, high

    def sizes(self, n):
        return [n if size == N else size for size in self.shape]

    def array(self, n, dtype, random):
        shape = self.sizes(n)
        if dtype in FLOATS:
            return random.uniform(self.low, self.high, shape).astype(dtype)
        if dtype == BOOL:
            return random.integers(0, 2, shape).astype(dtype)
        low = max(int(np.ceil(3 * self.low)), np.iinfo(dtype).min)
        return random.integers(low, int(3 * self.high) + 1, shape).astype(dtype)


class W(X):
    """The same as an initializer."""

    is_fed = False


class Any(X):
    """Random ones of the dtype's limits, with or without NaN."""

    def __init__(self, *shape, nan=True):
        super().__init__(*shape)
        self.nan = nan

    def array(self, n, dtype, random):
        values = limits(dtype)[: None if self.nan or dtype not in FLOATS else -1]
        shape = self.sizes(n)
        return np.resize(random.permutation(values), shape)


class Of(Swept):
    """Given values, or those that a function gives for the dtype."""

    def __init__(self, values, is_fed=True):
        self.values, self.is_fed = values, is_fed

    def array(self, _n, dtype, _random):
        return np.array(self.values(dtype) if callable(self.values) else self.values, dtype)


LIMITS = Of(limits)
LIMITS_DOWN = Of(lambda dtype: limits(dtype)[:, None])


@dataclass
class Fed:
    array: np.ndarray


@dataclass
class As:
    """A swept input with a dtype of its own."""

    dtype: np.dtype
    input: Swept


def f32(values):
    return np.array(values, F32)


def i32(values):
    return np.array(values, I32)


@dataclass(frozen=True)
class Row:
    operator: str
    inputs: tuple
    attributes: dict = field(default_factory=dict)
    outputs: int = 1
    since: int = 1
    until: int = 1000
    dtypes: tuple = DTYPES
    sizes: tuple = (3, 1, 0)
    # "either" is ONNX Runtime, and the reference evaluator for what that does not run.
    oracle: object = "either"
    reason: str = ""
    noise: float = 0

    def giving(self, outputs):
        return replace(self, outputs=outputs)

    def at(self, since=1, until=1000):
        """Only at the opsets from `since` to `until`."""
        return replace(self, since=since, until=until)

    def of(self, *dtypes):
        return replace(self, dtypes=dtypes)

    def never_empty(self):
        """For a size of which 0 has no meaning, or has a row of its own."""
        return replace(self, sizes=(3, 1))

    def by_reference(self, reason):
        """Where ONNX Runtime is wrong."""
        return replace(self, oracle="reference", reason=reason)

    def by_runtime(self, reason):
        """Where the reference evaluator is wrong. ONNX Runtime takes a dtype it lacks as f32."""
        return replace(self, oracle="runtime", reason=reason)

    def within(self, noise, reason):
        """Where the two round inner values in their own ways, by this share of the results."""
        return replace(self, noise=noise, reason=reason)

    def expect(self, outputs, reason=""):
        """The right outputs, or a function of the inputs that gives them."""
        function = outputs if callable(outputs) else lambda *_: outputs
        return replace(self, oracle=function, reason=reason)


def node(operator, *inputs, **attributes):
    return Row(operator, inputs, attributes)
