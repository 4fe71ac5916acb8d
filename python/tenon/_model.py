"""ONNX models."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np

from tenon import _native
from tenon._array import NDArray
from tenon._cancel import CancelToken, cancel_scope
from tenon._dtypes import DType
from tenon._errors import Error, InvalidArgument, Unsupported
from tenon._exchange import convert, result_to_numpy
from tenon._files import encode_path
from tenon._types import ArrayLike, Backend, NumPyArray, Path, Precision

Source: TypeAlias = Path | bytes | bytearray | memoryview


@dataclass(frozen=True)
class ValueInfo:
    """One of a model's inputs or outputs, as the model declares it."""

    name: str
    dtype: DType | None
    shape: tuple[int | str | None, ...] | None
    """A size that may change is its name, or None if it has none."""
    type: str
    """Both in words, as in "f32[batch, 3, 224, 224]"."""


@dataclass(frozen=True)
class ModelMetadata:
    """What the makers of a model say about it."""

    producer_name: str = ""
    domain: str = ""
    version: int = 0
    description: str = ""
    graph_description: str = ""
    properties: dict[str, str] = field(default_factory=dict)
    """Such as the names of its classes."""


@dataclass(frozen=True)
class ModelInfo:
    """What a model takes, gives and uses."""

    name: str
    producer: str
    ir_version: int
    opsets: dict[str, int]
    inputs: list[ValueInfo]
    outputs: list[ValueInfo]
    operators: dict[str, int]
    """The nodes of each type, subgraphs included."""
    unsupported: list[str]
    """Each operator, type or opset that keeps Tenon from loading it."""
    weight_bytes: int
    metadata: ModelMetadata = field(default_factory=ModelMetadata)


def info_of(fields: Sequence[Any]) -> ModelInfo:
    name, producer, ir_version, opsets, inputs, outputs, operators, unsupported, size, metadata = (
        fields
    )
    inputs, outputs = ([ValueInfo(*value) for value in each] for each in (inputs, outputs))
    rest = (operators, unsupported, size, ModelMetadata(*metadata))
    return ModelInfo(name, producer, ir_version, opsets, inputs, outputs, *rest)


NARROW_TYPES = ("int4", "uint4", "int2", "uint2")


def _in_bytes(value: Any) -> Any:
    """Widens the narrow integers of ml_dtypes."""
    if not isinstance(value, np.ndarray) or value.dtype.kind != "V":
        return value
    name = value.dtype.name
    return value.astype(np.uint8 if name[0] == "u" else np.int8) if name in NARROW_TYPES else value


def named_arrays(
    role: str, given: Mapping[str, ArrayLike], declared: Mapping[str, ValueInfo]
) -> dict[str, NDArray]:
    if not isinstance(given, Mapping):
        raise InvalidArgument(
            f"the model's {role}s are a dict with the keys {list(declared)}, "
            f"not a {type(given).__name__}"
        )
    arrays = {}
    for name, value in given.items():
        known = declared.get(name)
        try:
            writes = role == "output"
            source = value if writes else _in_bytes(value)
            arrays[name] = convert(source, writes, known.dtype if known else None)
        except Error as error:
            expected = f", which the model declares as {known.type}" if known else ""
            raise type(error)(f"{role} '{name}'{expected}: {error}") from None
    return arrays


class Model:
    """What `load` gives. It is safe from many threads at once, which share its weights."""

    def __init__(self, model: "_native.Model", info: ModelInfo | None = None) -> None:
        self._model = model
        self.info = info or info_of(model.info())
        self._inputs = {value.name: value for value in self.info.inputs}
        self._outputs = {value.name: value for value in self.info.outputs}

    @property
    def inputs(self) -> list[ValueInfo]:
        return self.info.inputs

    @property
    def outputs(self) -> list[ValueInfo]:
        return self.info.outputs

    @property
    def metadata(self) -> ModelMetadata:
        return self.info.metadata

    def with_outputs(self, names: Sequence[str]) -> "Model":
        """A model that gives these values of the main graph, and computes only what they need.

        They may be outputs or inner values. It ignores the inputs that they do not need. The two
        share their weights, and one series of runs.
        """
        return Model(_native.with_outputs(self._model, names))

    def with_seed(self, seed: int) -> "Model":
        """The same model at the start of the series of runs that this seed gives.

        The two share all that is compiled, so it is cheap enough to call for each run.
        """
        return Model(_native.with_seed(self._model, seed), self.info)

    def run(
        self,
        inputs: Mapping[str, ArrayLike],
        outputs: Mapping[str, ArrayLike] | None = None,
        *,
        cancel: CancelToken | None = None,
        timeout: float | None = None,
    ) -> dict[str, NumPyArray]:
        """The outputs as NumPy arrays, in the graph's order.

        Those that `outputs` names are written into its arrays, which must have their shapes and
        dtypes. The others share no memory with the inputs, the model or each other. A cache that is
        fed back run after run has spare room between its heads, and so is not contiguous.
        It raises Cancelled once `cancel` is cancelled, or after `timeout` seconds.
        """
        arrays = self.run_arrays(inputs, outputs, cancel=cancel, timeout=timeout)
        return {name: result_to_numpy(array) for name, array in arrays.items()}

    def run_arrays(
        self,
        inputs: Mapping[str, ArrayLike],
        outputs: Mapping[str, ArrayLike] | None = None,
        *,
        cancel: CancelToken | None = None,
        timeout: float | None = None,
    ) -> dict[str, NDArray]:
        """As `run`, giving Tenon's arrays."""
        given = named_arrays("input", inputs, self._inputs)
        into = {} if outputs is None else named_arrays("output", outputs, self._outputs)
        if cancel is None and timeout is None:
            return _native.run(self._model, given, into)
        with cancel_scope(cancel, timeout=timeout):
            return _native.run(self._model, given, into)

    def prepare(self, shapes: Mapping[str, Sequence[int]] | None = None) -> None:
        """Compiles and packs for inputs of these shapes, ahead of their first run.

        An input whose declared shape is fixed may be left out.
        """
        _native.prepare(self._model, shapes)

    def graphviz(self, shapes: Mapping[str, Sequence[int]] | None = None) -> str:
        """The fused graph for inputs of these shapes, in Graphviz's language."""
        return _native.graphviz(self._model, shapes)

    def __repr__(self) -> str:
        inputs, outputs = (
            ", ".join(f"{value.name}: {value.type}" for value in values)
            for values in (self.inputs, self.outputs)
        )
        return f"<tenon.Model ({inputs}) -> ({outputs})>"


def encode_source(source: Source) -> tuple[bytes, bool]:
    if not hasattr(_native, "Model"):
        raise Unsupported("this build of Tenon has no ONNX importer")
    if isinstance(source, bytes | bytearray | memoryview):
        return bytes(source), False
    return encode_path(source), True


def load(
    source: Source,
    *,
    precision: Precision | None = None,
    threads: int | None = None,
    backend: Backend | None = None,
    winograd: bool | None = None,
    strict: bool | None = None,
    flush_denormals: bool | None = None,
    exact_nan: bool = False,
    max_programs: int = 32,
    compile: bool = True,
    fuse: bool = True,
    data_folder: Path | None = None,
    keep_f32: Sequence[str] = (),
    grow_in_place: bool = True,
    seed: int | None = None,
) -> Model:
    """Loads an ONNX model from a path, or from the bytes of such a file.

    A large file stays open, and a run that finds it written raises. A setting that is left out
    is that of the thread that runs the model.

    exact_nan: Forgoes the fusions and kernels that may drop or spread a NaN.
    max_programs: The most sets of input shapes that stay prepared.
    compile: If false, each node is an eager call: slower, but easier to inspect.
    fuse: If false, the model is compiled but each call stays a step that can be observed.
    data_folder: Where a model that comes from bytes keeps its external data.
    keep_f32: The names of nodes that stay in f32 under a lower precision.
    grow_in_place: If false, a cache that is fed back is copied at each run, and shares no memory.
    seed: Random nodes draw anew in each run. With a seed, each load gives the same series of runs.
    """
    settings = dict(locals())
    encoded = encode_source(source)
    folder = encode_path(data_folder or "")
    options = (exact_nan, max_programs, compile, fuse, folder, keep_f32, grow_in_place)
    model = Model(_native.load(settings, *options, *encoded))
    return model if seed is None else model.with_seed(seed)


def inspect(source: Source) -> ModelInfo:
    """Describes an ONNX model, whether or not Tenon can run it. It reads no weights."""
    encoded = encode_source(source)
    return info_of(_native.inspect(*encoded))
