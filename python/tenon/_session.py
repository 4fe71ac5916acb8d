"""The calls that most programs make of ONNX Runtime, on a Tenon model."""

import enum
import functools
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from tenon._cancel import CancelToken
from tenon._errors import Cancelled, InvalidArgument
from tenon._model import Model, Source, ValueInfo, load
from tenon._types import ArrayLike, NumPyArray

_CPU = "CPUExecutionProvider"
_KEPT_SUBSETS = 16
_ONNX_NAMES = {"f32": "float", "f64": "double", "f16": "float16", "bf16": "bfloat16"} | {
    f"{sign}{bits}": f"{word}{bits}"
    for sign, word in (("i", "int"), ("u", "uint"))
    for bits in (8, 16, 32, 64)
}


class GraphOptimizationLevel(enum.IntEnum):
    """Tenon optimises fully at every level."""

    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_LAYOUT = 3
    ORT_ENABLE_ALL = 99


class ExecutionMode(enum.IntEnum):
    """Tenon runs one node at a time in either mode."""

    ORT_SEQUENTIAL = 0
    ORT_PARALLEL = 1


@dataclass
class SessionOptions:
    """Only `intra_op_num_threads` has an effect. Any other of ONNX Runtime's may be set."""

    intra_op_num_threads: int = 0
    inter_op_num_threads: int = 0
    graph_optimization_level: GraphOptimizationLevel = GraphOptimizationLevel.ORT_ENABLE_ALL
    execution_mode: ExecutionMode = ExecutionMode.ORT_SEQUENTIAL
    log_severity_level: int = -1
    enable_cpu_mem_arena: bool = True
    enable_mem_pattern: bool = True
    enable_profiling: bool = False
    _entries: dict[str, str] = field(default_factory=dict, repr=False)

    def add_session_config_entry(self, key: str, value: str) -> None:
        self._entries[key] = value

    def get_session_config_entry(self, key: str) -> str:
        return self._entries[key]

    def add_free_dimension_override_by_name(self, name: str, size: int) -> None:
        """It has no effect, since each shape gets a program of its own anyway."""


class RunOptions:
    """Setting `terminate`, from any thread, stops the runs that were given these options."""

    def __init__(self) -> None:
        self._cancel = CancelToken()

    def add_run_config_entry(self, key: str, value: str) -> None:
        """It has no effect."""

    @property
    def terminate(self) -> bool:
        return self._cancel.is_cancelled

    @terminate.setter
    def terminate(self, value: bool) -> None:
        if value:
            self._cancel.cancel()
        elif self.terminate:
            self._cancel = CancelToken()


@dataclass(frozen=True)
class NodeArg:
    """An input or an output, as in NodeArg("x", "tensor(float)", ["batch", 3])."""

    name: str
    type: str
    shape: list[int | str | None]


@dataclass(frozen=True)
class SessionMetadata:
    """A model's metadata, under ONNX Runtime's names."""

    producer_name: str
    graph_name: str
    domain: str
    description: str
    graph_description: str
    version: int
    custom_metadata_map: dict[str, str]


def _node_arg(value: ValueInfo) -> NodeArg:
    element = value.type.partition("[")[0]
    return NodeArg(
        value.name, f"tensor({_ONNX_NAMES.get(element, element)})", list(value.shape or ())
    )


def get_available_providers() -> list[str]:
    return [_CPU]


class InferenceSession:
    """Takes the place of `onnxruntime.InferenceSession`. `model` is the Tenon model behind it.

    The options may be Tenon's or ONNX Runtime's. Whatever the providers, it runs on the CPU. Other
    keywords are those of `tenon.load`, such as `precision` and `seed`.
    """

    def __init__(
        self,
        path_or_bytes: Source,
        sess_options: Any = None,
        providers: Sequence[str | tuple[str, Mapping[str, Any]]] | None = None,
        provider_options: Sequence[Mapping[str, Any]] | None = None,
        *,
        disabled_optimizers: object = None,
        enable_fallback: object = None,
        read_config_from_model: object = None,
        **options: Any,
    ) -> None:
        self._options = SessionOptions() if sess_options is None else sess_options
        if not hasattr(self._options, "intra_op_num_threads"):
            raise InvalidArgument(
                f"sess_options must be SessionOptions, not a {type(sess_options).__name__}"
            )
        self.set_providers(providers, provider_options)
        options.setdefault("threads", self._options.intra_op_num_threads or None)
        self.model = load(path_or_bytes, **options)
        self._names = [value.name for value in self.model.outputs]
        self._scalars = [value.name for value in self.model.inputs if value.shape == ()]
        self._subset = functools.lru_cache(_KEPT_SUBSETS)(self.model.with_outputs)

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, ArrayLike],
        run_options: Any = None,
    ) -> list[NumPyArray]:
        """The named outputs or inner values, or with None all outputs, computing only those."""
        if isinstance(output_names, str):
            raise InvalidArgument(f"output_names must be a list, as in [{output_names!r}]")
        if getattr(run_options, "terminate", False):
            raise Cancelled("the run's options say to terminate")
        names = list(output_names or self._names)
        cancel = run_options._cancel if isinstance(run_options, RunOptions) else None
        for name in self._scalars:  # ONNX Runtime takes a vector of one element for a scalar.
            value: Any = input_feed.get(name) if isinstance(input_feed, Mapping) else None
            if np.shape(value) == (1,):
                input_feed = {**input_feed, name: np.reshape(value, ())}
        results = self._model_for(names).run(input_feed, cancel=cancel)
        return [results[name] for name in names]

    def _model_for(self, names: list[str]) -> Model:
        if names == self._names or set(names) == set(self._names):
            return self.model
        return self._subset(tuple(sorted(set(names))))

    def get_inputs(self) -> list[NodeArg]:
        return [_node_arg(value) for value in self.model.inputs]

    def get_outputs(self) -> list[NodeArg]:
        return [_node_arg(value) for value in self.model.outputs]

    def get_overridable_initializers(self) -> list[NodeArg]:
        """There are none: an initializer is a weight."""
        return []

    def get_modelmeta(self) -> SessionMetadata:
        known = self.model.metadata
        return SessionMetadata(
            known.producer_name,
            self.model.info.name,
            known.domain,
            known.description,
            known.graph_description,
            known.version,
            dict(known.properties),
        )

    def get_session_options(self) -> Any:
        return self._options

    def get_providers(self) -> list[str]:
        return get_available_providers()

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        return {_CPU: {}}

    def disable_fallback(self) -> None:
        """There is no other provider to fall back to."""

    def set_providers(
        self,
        providers: Sequence[str | tuple[str, Mapping[str, Any]]] | None = None,
        provider_options: Sequence[Mapping[str, Any]] | None = None,
    ) -> None:
        """Warns unless the CPU is among them."""
        if isinstance(providers, str):
            providers = [providers]
        names = [each if isinstance(each, str) else each[0] for each in providers or ()]
        if names and _CPU not in names:
            warnings.warn(f"Tenon runs on the CPU, and not on {', '.join(names)}", stacklevel=2)
