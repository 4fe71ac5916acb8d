"""How each contestant loads and runs a model, at its best settings."""

import importlib
import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import export
from .zoo import Arrays, Model

Outputs = Sequence[NDArray[Any]]
Run = Callable[[], Outputs]
Session = Callable[[Arrays], Outputs]

_NO_INT8 = "does not read quantised ONNX files"


@dataclass(frozen=True)
class Case:
    """What all contestants are asked to run."""

    model: Model
    batch: int = 1
    length: int = 128
    threads: int = 2
    precision: str = "f32"

    @property
    def floats(self) -> str:
        """The precision to ask for: in int8 the file decides, and the rest stays f32."""
        return "f32" if self.precision == "int8" else self.precision


class Runtime(ABC):
    """A contestant. Only `prepare` and `load` may import anything heavy."""

    module: str

    def declines(self, case: Case) -> str | None:
        """Returns the reason why this runtime does not take part, if there is one."""
        return None

    def precision(self, case: Case) -> str:
        """Returns the precision that it runs the case in."""
        return case.precision

    def file(self, case: Case, folder: Path) -> Path:
        """Returns what `load` reads, exporting it if it is missing."""
        write = export.int8_file if case.precision == "int8" else export.onnx_file
        return write(case.model, folder)

    def environment(self) -> dict[str, str]:
        """Returns variables to set for its process."""
        return {}

    def prepare(self, case: Case) -> str:
        """Imports what `load` needs, before any clock starts, and returns the version."""
        return str(getattr(importlib.import_module(self.module), "__version__", ""))

    def settings(self, case: Case) -> tuple[str, ...]:
        """Returns the settings to try. Start-up is measured with the first."""
        return ("default",)

    @abstractmethod
    def load(self, path: Path, case: Case, setting: str, inputs: Arrays) -> Run:
        """Returns a function that runs the model from NumPy inputs to NumPy outputs."""

    def session(self, path: Path, threads: int) -> Session:
        """Returns a function that runs an ONNX file on inputs of any shape, as the file says."""
        raise NotImplementedError(f"{self.module} is not compared on changing shapes")


class Tenon(Runtime):
    module = "tenon"

    def load(self, path: Path, case: Case, setting: str, inputs: Arrays) -> Run:
        tenon = importlib.import_module(self.module)
        model = tenon.load(str(path), precision=case.floats, threads=case.threads)
        return lambda: list(model.run(inputs).values())

    def session(self, path: Path, threads: int) -> Session:
        model = importlib.import_module(self.module).load(str(path), threads=threads)
        return lambda inputs: list(model.run(inputs).values())


class Baseline(Tenon):
    """Another build of Tenon, whose package is in the folder that TENON_BASELINE names."""

    def declines(self, case: Case) -> str | None:
        found = Path(os.environ.get("TENON_BASELINE", ""), "tenon", "__init__.py").is_file()
        return None if found else "TENON_BASELINE names no folder with the package tenon"

    def environment(self) -> dict[str, str]:
        return {"PYTHONPATH": os.environ["TENON_BASELINE"]}


class OnnxRuntime(Runtime):
    module = "onnxruntime"

    def precision(self, case: Case) -> str:
        return "f32" if case.precision == "bf16" else case.precision

    def settings(self, case: Case) -> tuple[str, ...]:
        # Fixed shapes fold a transformer's shape arithmetic, but can hide a pattern from fusion.
        return ("default", "fixed shapes") if case.model.library == "transformers" else ("default",)

    def load(self, path: Path, case: Case, setting: str, inputs: Arrays) -> Run:
        sizes = {}
        if setting == "fixed shapes":
            sizes = dict.fromkeys(("batch", "batch_size"), case.batch)
            sizes |= dict.fromkeys(("sequence", "sequence_length"), case.length)
        session = self.session(path, case.threads, sizes)
        return lambda: session(inputs)

    def session(self, path: Path, threads: int, sizes: dict[str, int] | None = None) -> Session:
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        options.log_severity_level = 3
        for axis, size in (sizes or {}).items():
            options.add_free_dimension_override_by_name(axis, size)
        session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
        return lambda inputs: list(session.run(None, inputs))


class OpenVino(Runtime):
    module = "openvino"

    def settings(self, case: Case) -> tuple[str, ...]:
        return ("fixed shapes",)

    def _request(self, path: Path, threads: int, floats: str, inputs: Arrays | None) -> Any:
        import openvino

        core = openvino.Core()
        model = core.read_model(path)
        if inputs is not None:
            model.reshape({name: list(array.shape) for name, array in inputs.items()})
        config = {
            "PERFORMANCE_HINT": "LATENCY",
            "INFERENCE_NUM_THREADS": threads,
            # Left alone, it drops to bf16 on a CPU that has it.
            "INFERENCE_PRECISION_HINT": floats,
            # Left alone, it leaves out threads that share a core, and would run on fewer.
            "ENABLE_HYPER_THREADING": True,
        }
        return core.compile_model(model, "CPU", config).create_infer_request()

    def load(self, path: Path, case: Case, setting: str, inputs: Arrays) -> Run:
        request = self._request(path, case.threads, case.floats, inputs)
        return lambda: request.infer(inputs, share_inputs=True, share_outputs=True).to_tuple()

    def session(self, path: Path, threads: int) -> Session:
        request = self._request(path, threads, "f32", None)
        # Shared outputs would be overwritten while they are the next run's inputs.
        return lambda inputs: request.infer(inputs, share_inputs=True).to_tuple()


class PyTorch(Runtime):
    module = "torch"

    def declines(self, case: Case) -> str | None:
        return _NO_INT8 if case.precision == "int8" else None

    def file(self, case: Case, folder: Path) -> Path:
        return export.torch_file(case.model, folder)

    def environment(self) -> dict[str, str]:
        # Otherwise glibc hands freed tensors back to the kernel, and every run faults them in.
        return {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(2**34)}

    def prepare(self, case: Case) -> str:
        if case.model.library == "transformers":
            importlib.import_module("transformers.modeling_utils")
        elif case.model.library != "local":
            importlib.import_module(case.model.library)
        return super().prepare(case)

    def settings(self, case: Case) -> tuple[str, ...]:
        return ("channels last", "row-major") if case.model.kind == "image" else ("default",)

    def optimise(self, net: Any) -> Any:
        """Returns what to call in place of the module."""
        return net

    def load(self, path: Path, case: Case, setting: str, inputs: Arrays) -> Run:
        import torch

        torch.set_num_threads(case.threads)
        layout = torch.channels_last if setting == "channels last" else torch.contiguous_format
        dtype = torch.bfloat16 if case.precision == "bf16" else torch.float32
        net = self.optimise(torch.load(path, weights_only=False).to(dtype, memory_format=layout))

        def run() -> Outputs:
            tensors = [torch.from_numpy(array) for array in inputs.values()]
            if case.model.kind == "image":
                tensors = [tensor.to(dtype, memory_format=layout) for tensor in tensors]
            with torch.inference_mode():
                result = net(*tensors)
            return [t.float().numpy() for t in (result if isinstance(result, tuple) else [result])]

        return run


class TorchCompile(PyTorch):
    def environment(self) -> dict[str, str]:
        # Compiling in this process leaves no pool of compilers that a pause would miss.
        inductor = {"TORCHINDUCTOR_FREEZING": "1", "TORCHINDUCTOR_COMPILE_THREADS": "1"}
        return super().environment() | inductor

    def settings(self, case: Case) -> tuple[str, ...]:
        return super().settings(case)[:1]  # The compiler chooses the inner layouts itself.

    def optimise(self, net: Any) -> Any:
        import torch

        return torch.compile(net, dynamic=False)


class Ncnn(Runtime):
    module = "ncnn"

    def declines(self, case: Case) -> str | None:
        if case.precision == "int8":
            return _NO_INT8
        model = case.model
        is_plain = model.kind == "image" and len(model.outputs) == 1
        is_cnn = model.library != "transformers" and not model.source.startswith("swin")
        return None if is_plain and is_cnn else "compared on CNNs with one output only"

    def file(self, case: Case, folder: Path) -> Path:
        return export.ncnn_folder(case.model, folder)

    def load(self, path: Path, case: Case, setting: str, inputs: Arrays) -> Run:
        import ncnn

        net = ncnn.Net()
        net.opt.num_threads = case.threads
        net.opt.use_vulkan_compute = False
        net.opt.use_fp16_packed = net.opt.use_fp16_storage = net.opt.use_fp16_arithmetic = False
        net.opt.use_bf16_storage = case.precision == "bf16"
        for read, name in ((net.load_param, "param"), (net.load_model, "bin")):
            if read(str(path / f"model.ncnn.{name}")) != 0:
                raise RuntimeError(f"ncnn cannot load {path}")

        def run_image(image: NDArray[Any]) -> NDArray[Any]:
            with net.create_extractor() as extractor:
                extractor.input("in0", ncnn.Mat(image).clone())
                status, output = extractor.extract("out0")
                if status != 0:
                    raise RuntimeError(f"ncnn failed with status {status}")
                return np.array(output)

        return lambda: [np.stack([run_image(image) for image in inputs["x"]])]


TENON = "tenon"
ORACLE = "onnxruntime"
RUNTIMES: dict[str, Runtime] = {
    TENON: Tenon(),
    "baseline": Baseline(),
    ORACLE: OnnxRuntime(),
    "openvino": OpenVino(),
    "pytorch": PyTorch(),
    "torch-compile": TorchCompile(),
    "ncnn": Ncnn(),
}
