"""Tensor operators and ONNX models on CPUs.

model = tenon.load("model.onnx", threads=2)
outputs = model.run({"x": numpy_array})
"""

from tenon import _native, linalg, ops, sized
from tenon._array import NDArray
from tenon._autograd import grad, no_grad
from tenon._cancel import CancelToken, cancel_scope
from tenon._compile import Compiled, ProgramInfo, compile, is_traced
from tenon._creation import (
    Generator,
    arange,
    empty,
    full,
    ones,
    rand,
    randint,
    randn,
    randperm,
    zeros,
)
from tenon._decoder import (
    Decoder,
    DecoderInfo,
    Generation,
    inspect_decoder,
    load_decoder,
)
from tenon._decoder import Sequence as Sequence  # Not in __all__, where it would hide typing's.
from tenon._dtypes import DType
from tenon._errors import (
    Cancelled,
    CheckFailure,
    Error,
    FileError,
    InvalidArgument,
    OutOfMemory,
    Unsupported,
)
from tenon._exchange import array, asarray, from_dlpack
from tenon._files import (
    Gguf,
    GgufTensor,
    load_gguf,
    load_npy,
    load_safetensors,
    map_safetensors,
    save_npy,
    save_safetensors,
)
from tenon._lora import LinearLayer, Lora, load_lora
from tenon._memory import (
    CacheLimits,
    CacheStats,
    MemoryStats,
    cache_limits,
    cache_stats,
    clear_cache,
    memory_stats,
    release_memory,
    set_cache_bytes,
    set_cache_limits,
)
from tenon._model import Model, ModelInfo, ModelMetadata, ValueInfo, inspect, load
from tenon._observe import CallReport, Monitor, Profiler, ProfileRow, Refusal, last_call
from tenon._quantize import QuantizeSummary, quantize
from tenon._registry import (
    ArraySpec,
    OperatorInfo,
    call,
    operator_info,
    operators,
    register_operator,
)
from tenon._schedules import LearningRateSchedule
from tenon._session import (
    ExecutionMode,
    GraphOptimizationLevel,
    InferenceSession,
    NodeArg,
    RunOptions,
    SessionMetadata,
    SessionOptions,
    get_available_providers,
)
from tenon._settings import (
    Settings,
    configure,
    current_settings,
    named,
    num_threads,
    scope,
    set_backend,
    set_check,
    set_log,
    set_log_handler,
    set_num_threads,
    set_strict,
)
from tenon._system import SystemInfo, system_info
from tenon._trainable import TrainableModel, load_trainable
from tenon._trainable_decoder import TrainableDecoder, load_trainable_decoder, save_merged_decoder
from tenon._training import (
    AdamW,
    Optimizer,
    Sgd,
    clip_by_norm,
    clip_grad_norm,
    clip_grad_value,
    load_checkpoint,
    save_checkpoint,
)
from tenon._tuning import (
    Tuner,
    TuningChoice,
    clear_tuning,
    load_tuning,
    save_tuning,
    tuning_choices,
)
from tenon._types import ArrayLike
from tenon.ops import *  # noqa: F403

# isort: split
from tenon._integers import clip as clip  # type: ignore[no-redef, assignment, unused-ignore]
from tenon._integers import pad as pad  # type: ignore[no-redef, assignment, unused-ignore]
from tenon._signatures import (  # type: ignore[no-redef, assignment, unused-ignore]
    meshgrid,  # noqa: F401
    tensordot,  # noqa: F401
)

__version__ = _native.version

__all__ = [
    "AdamW",
    "ArrayLike",
    "ArraySpec",
    "CacheLimits",
    "CacheStats",
    "CallReport",
    "CancelToken",
    "Cancelled",
    "CheckFailure",
    "Compiled",
    "DType",
    "Decoder",
    "DecoderInfo",
    "Error",
    "ExecutionMode",
    "FileError",
    "Generation",
    "Generator",
    "Gguf",
    "GgufTensor",
    "GraphOptimizationLevel",
    "InferenceSession",
    "InvalidArgument",
    "LearningRateSchedule",
    "LinearLayer",
    "Lora",
    "MemoryStats",
    "Model",
    "ModelInfo",
    "ModelMetadata",
    "Monitor",
    "NDArray",
    "NodeArg",
    "OperatorInfo",
    "Optimizer",
    "OutOfMemory",
    "ProfileRow",
    "Profiler",
    "ProgramInfo",
    "QuantizeSummary",
    "Refusal",
    "RunOptions",
    "SessionMetadata",
    "SessionOptions",
    "Settings",
    "Sgd",
    "SystemInfo",
    "TrainableDecoder",
    "TrainableModel",
    "Tuner",
    "TuningChoice",
    "Unsupported",
    "ValueInfo",
    "arange",
    "array",
    "asarray",
    "cache_limits",
    "cache_stats",
    "call",
    "cancel_scope",
    "clear_cache",
    "clear_tuning",
    "clip_by_norm",
    "clip_grad_norm",
    "clip_grad_value",
    "compile",
    "configure",
    "current_settings",
    "empty",
    "from_dlpack",
    "full",
    "get_available_providers",
    "grad",
    "inspect",
    "inspect_decoder",
    "is_traced",
    "last_call",
    "linalg",
    "load",
    "load_checkpoint",
    "load_decoder",
    "load_gguf",
    "load_lora",
    "load_npy",
    "load_safetensors",
    "load_trainable",
    "load_trainable_decoder",
    "load_tuning",
    "map_safetensors",
    "memory_stats",
    "named",
    "no_grad",
    "num_threads",
    "ones",
    "operator_info",
    "operators",
    "quantize",
    "rand",
    "randint",
    "randn",
    "randperm",
    "register_operator",
    "release_memory",
    "save_checkpoint",
    "save_merged_decoder",
    "save_npy",
    "save_safetensors",
    "save_tuning",
    "scope",
    "set_backend",
    "set_cache_bytes",
    "set_cache_limits",
    "set_check",
    "set_log",
    "set_log_handler",
    "set_num_threads",
    "set_strict",
    "sized",
    "system_info",
    "tuning_choices",
    "zeros",
]
__all__ += ops.__all__
