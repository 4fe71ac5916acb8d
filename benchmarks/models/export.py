"""Writes the zoo's models into a folder, in the formats that the runtimes load."""

import argparse
import importlib.metadata
import shutil
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

from . import tools
from .zoo import MODELS, Model


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a draft in a scratch folder, which becomes `path` whole or not at all."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".partial-") as scratch:
        draft = Path(scratch, path.name)
        yield draft
        draft.replace(path)


def cached(path: Path, write: Callable[[Path], object]) -> Path:
    """Returns `path`, which `write` makes first if it is missing."""
    if not path.exists():
        print(f"writing {path}", file=sys.stderr)
        with replacing(path) as draft:
            write(draft)
    return path


def _write_onnx(model: Model, path: Path) -> None:
    if model.published:
        from huggingface_hub import hf_hub_download

        shutil.copyfile(hf_hub_download(model.published, "onnx/model.onnx"), path)
        return

    import torch

    from . import networks

    names = list(model.inputs())
    axes = {0: "batch", 1: "sequence"} if model.kind == "text" else {0: "batch"}
    dynamo = model.exporter == "dynamo"
    shapes = tuple(axes for _ in names)
    output_axes = {n: axes if n == "last_hidden_state" else {0: "batch"} for n in model.outputs}
    with warnings.catch_warnings(), torch.no_grad():
        warnings.simplefilter("ignore")
        torch.onnx.export(
            networks.build(model),
            # Exporters take an axis of size 1 for a constant, and may drop a mask of all ones.
            networks.example(model, batch=2, length=16),
            path,
            input_names=names,
            output_names=list(model.outputs),
            dynamo=dynamo,
            opset_version=None if dynamo else 17,
            dynamic_axes=None if dynamo else dict.fromkeys(names, axes) | output_axes,
            dynamic_shapes=((shapes,) if model.library == "transformers" else shapes)
            if dynamo
            else None,
            external_data=False,
            verbose=False,
        )


def onnx_file(model: Model, folder: Path) -> Path:
    """Returns the model's ONNX file, whose batch and sequence axes are dynamic."""
    return cached(folder / f"{model.name}.onnx", lambda path: _write_onnx(model, path))


def int8_file(model: Model, folder: Path) -> Path:
    """Returns what ONNX Runtime's quantiser makes of it: dynamic for transformers, else QDQ."""

    def write(path: Path) -> None:
        from onnxruntime import quantization

        source = onnx_file(model, folder)
        if model.library == "transformers":
            quantization.quantize_dynamic(source, path, op_types_to_quantize=["MatMul", "Gather"])
            return
        samples = (model.inputs(seed=seed) for seed in range(1, 9))
        reader = SimpleNamespace(get_next=lambda: next(samples, None))
        unsigned = quantization.QuantType.QUInt8
        quantization.quantize_static(
            source, path, reader, per_channel=True, activation_type=unsigned
        )

    return cached(folder / f"{model.name}-int8.onnx", write)


def f16_file(model: Model, folder: Path) -> Path:
    """Returns what ONNX Runtime's converter makes of it, with inputs and outputs still in f32."""
    path = folder / f"{model.name}-f16.onnx"
    return cached(path, lambda draft: tools.convert_to_f16(onnx_file(model, folder), draft))


def torch_file(model: Model, folder: Path) -> Path:
    """Returns the pickled module, which is only good for the library versions that wrote it."""

    def write(path: Path) -> None:
        import torch

        from . import networks

        torch.save(networks.build(model), path)

    libraries = ("torch",) if model.library == "local" else ("torch", model.library)
    versions = "-".join(map(importlib.metadata.version, libraries))
    return cached(folder / f"{Path(model.source).name}-{versions}.pt", write)


def ncnn_folder(model: Model, folder: Path) -> Path:
    """Returns a folder with model.ncnn.param and model.ncnn.bin, converted by pnnx."""

    def write(path: Path) -> None:
        source = path.with_name("model.onnx")
        source.symlink_to(onnx_file(model, folder).resolve())
        # Importing pnnx would load PyTorch, and its program is all that is needed.
        program = str(importlib.metadata.distribution("pnnx").locate_file("pnnx/pnnx"))
        shape = f"inputshape=[1,{','.join(map(str, model.shape))}]"
        command = [program, source.name, shape, "fp16=0"]
        subprocess.run(command, cwd=path.parent, check=True, capture_output=True)
        path.mkdir()
        for name in ("model.ncnn.param", "model.ncnn.bin"):
            path.with_name(name).replace(path / name)

    return cached(folder / f"{model.name}.ncnn", write)


def add_options(parser: argparse.ArgumentParser) -> None:
    """Adds --models and --folder."""
    add = parser.add_argument
    names = list(MODELS)
    usual = [name for name in names if MODELS[name].in_headline]
    add("--models", nargs="+", choices=names, default=usual, metavar="NAME", help=", ".join(names))
    add("--folder", type=Path, default=Path("build/models"), help="where exported models are kept")


def main() -> None:
    parser = argparse.ArgumentParser(description="Exports the zoo's models to ONNX.")
    add_options(parser)
    options = parser.parse_args()
    for name in options.models:
        print(onnx_file(MODELS[name], options.folder))


if __name__ == "__main__":
    main()
