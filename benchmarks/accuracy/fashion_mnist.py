"""Shows the test accuracy of the Fashion-MNIST example's network in f32, bf16 and int8.

    build/release/examples/fashion_mnist --save fashion.safetensors
    python -m benchmarks.accuracy.fashion_mnist fashion.safetensors

It exits with 1 if bf16 loses more than 0.2 points, or int8 more than 0.5.
"""

import argparse
import gzip
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnx.parser
import tenon
from numpy.typing import NDArray

ALLOWED_LOSS = {"f32": 0.0, "bf16": 0.2, "int8": 0.5}
BATCH = 250
CALIBRATION_IMAGES = 1000


def write_network(weights: Path, path: Path) -> None:
    """The ONNX form of examples/fashion_net.hpp."""
    nodes = []
    for n in (1, 2, 3):
        norm = f"bn{n}_weight, bn{n}_bias, bn{n}_running_mean, bn{n}_running_var"
        nodes.append(f"conv{n} = Conv <pads = [1, 1, 1, 1]> (x{n - 1}, conv{n}_weight)")
        nodes.append(f"norm{n} = BatchNormalization(conv{n}, {norm})")
        nodes.append(f"relu{n} = Relu(norm{n})")
        if n < 3:
            nodes.append(f"x{n} = MaxPool <kernel_shape = [2, 2], strides = [2, 2]> (relu{n})")
    nodes += ["flat = Flatten(relu3)", "logits = Gemm <transB = 1> (flat, fc_weight, fc_bias)"]
    model = onnx.parser.parse_model(
        '<ir_version: 8, opset_import: ["" : 17]>'
        "fashion (float[n, 1, 28, 28] x0) => (float[n, 10] logits) {" + "\n".join(nodes) + "}"
    )
    for name, array in tenon.load_safetensors(weights).items():
        tensor = onnx.numpy_helper.from_array(array.numpy(), name.replace(".", "_"))
        model.graph.initializer.append(tensor)
    onnx.save(model, path)


def read_idx(path: Path, header_bytes: int, count: int = -1) -> NDArray[np.uint8]:
    with path.open("rb") if path.exists() else gzip.open(f"{path}.gz") as file:
        file.seek(header_bytes)
        return np.frombuffer(file.read(count), np.uint8)


def batches(pixels: NDArray[np.uint8]) -> list[dict[str, NDArray[Any]]]:
    images = pixels.reshape(-1, 1, 28, 28) / np.float32(255)
    return [{"x0": images[first : first + BATCH]} for first in range(0, len(images), BATCH)]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("weights", type=Path, help="what the example's --save wrote")
    parser.add_argument("--data", type=Path, default="/usr/share/datasets/fashion-mnist")
    options = parser.parse_args()
    training = read_idx(options.data / "train-images-idx3-ubyte", 16, CALIBRATION_IMAGES * 28 * 28)
    tests = batches(read_idx(options.data / "t10k-images-idx3-ubyte", 16))
    labels = read_idx(options.data / "t10k-labels-idx1-ubyte", 8)

    with tempfile.TemporaryDirectory() as folder:
        original, quantized = Path(folder, "f32.onnx"), Path(folder, "int8.onnx")
        write_network(options.weights, original)
        tenon.quantize(original, quantized, batches(training))
        models = {
            "f32": tenon.load(original),
            "bf16": tenon.load(original, precision="bf16"),
            "int8": tenon.load(quantized),
        }
        answers = {
            name: np.concatenate([model.run(batch)["logits"].argmax(1) for batch in tests])
            for name, model in models.items()
        }

    print("| Precision | Test accuracy | Points lost | Answers changed |\n|---|--:|--:|--:|")
    accuracy = {name: 100 * np.mean(each == labels) for name, each in answers.items()}
    lost = {name: round(accuracy["f32"] - each, 6) for name, each in accuracy.items()}
    for name, each in answers.items():
        changed = np.sum(each != answers["f32"])
        print(f"| {name} | {accuracy[name]:.2f}% | {lost[name]:.2f} | {changed} |")
    return int(any(lost[name] > allowed for name, allowed in ALLOWED_LOSS.items()))


if __name__ == "__main__":
    raise SystemExit(main())
