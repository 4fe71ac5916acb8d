"""Times ResNet-50, operator by operator at batch 1, in Tenon, PyTorch eager and MXNet.

    python benchmarks/eager_resnet50.py build/bench/examples/resnet50 model.safetensors

Every contestant gets the same weights and input, keeps batch norm unfolded, and runs in a process
of its own. They take turns for several rounds, and their logits must agree.
"""

import argparse
import importlib
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

Run = Callable[[], Any]


def pytorch_network(weights: dict[str, Any], images: Any, layout: str) -> Run:
    """The model of torchvision, in inference mode."""
    torch = importlib.import_module("torch")
    network = importlib.import_module("torchvision").models.resnet50().eval()
    network.load_state_dict({name: torch.from_numpy(array) for name, array in weights.items()})
    memory_format = getattr(torch, layout)
    network = network.to(memory_format=memory_format)
    x = torch.from_numpy(images).contiguous(memory_format=memory_format)
    run: Run = torch.inference_mode()(lambda: network(x).numpy())
    return run


def mxnet_network(weights: dict[str, Any], images: Any) -> Run:
    """The same layers as imperative calls on MXNet's NDArray, which run on its oneDNN operators."""
    nd = importlib.import_module("mxnet").nd
    arrays = {name: nd.array(array) for name, array in weights.items() if array.ndim > 0}
    source = nd.array(images)

    def unit(x: Any, conv: str, norm: str, stride: int = 1) -> Any:
        weight = arrays[f"{conv}.weight"]
        filters, _, size, _ = weight.shape
        window = {"kernel": (size,) * 2, "stride": (stride,) * 2, "pad": (size // 2,) * 2}
        y = nd.Convolution(x, weight, num_filter=filters, no_bias=True, **window)
        parts = (arrays[f"{norm}.{p}"] for p in ("weight", "bias", "running_mean", "running_var"))
        return nd.BatchNorm(y, *parts, eps=1e-5, fix_gamma=False)

    def relu(x: Any) -> Any:
        return nd.Activation(x, act_type="relu")

    def block(x: Any, name: str, stride: int) -> Any:
        y = relu(unit(x, f"{name}.conv1", f"{name}.bn1"))
        y = relu(unit(y, f"{name}.conv2", f"{name}.bn2", stride))
        y = unit(y, f"{name}.conv3", f"{name}.bn3")
        if f"{name}.downsample.0.weight" in arrays:
            x = unit(x, f"{name}.downsample.0", f"{name}.downsample.1", stride)
        return relu(nd.elemwise_add(x, y))

    def run() -> Any:
        x = relu(unit(source, "conv1", "bn1", 2))
        x = nd.Pooling(x, kernel=(3, 3), stride=(2, 2), pad=(1, 1), pool_type="max")
        for stage, count in enumerate((3, 4, 6, 3), 1):
            for index in range(count):
                x = block(x, f"layer{stage}.{index}", 2 if stage > 1 and index == 0 else 1)
        x = nd.Pooling(x, global_pool=True, pool_type="avg")
        logits = nd.FullyConnected(x, arrays["fc.weight"], arrays["fc.bias"], num_hidden=1000)
        return logits.asnumpy()

    return run


def work(peer: str, folder: Path, runs: int) -> None:
    """Times one peer, and reports as Tenon's example does."""
    weights, images = dict(np.load(folder / "weights.npz")), np.load(folder / "input.npy")
    run = (
        mxnet_network(weights, images)
        if peer == "mxnet"
        else pytorch_network(weights, images, peer)
    )
    run()
    np.save(folder / "logits.npy", run())
    times = []
    for _ in range(runs):
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
    print(f"Per image: {statistics.median(times) * 1e3} ms")


def contestants(options: argparse.Namespace, folder: Path) -> dict[str, list[str]]:
    """The command of each contestant."""
    tenon = [options.example, options.weights, f"{folder}/input.npy", "--runs", str(options.runs)]
    tenon += ["--save-logits", f"{folder}/logits.npy"]
    worker = [__file__, "--worker", str(folder), str(options.runs)]
    commands = {
        "PyTorch, row-major": [sys.executable, *worker, "contiguous_format"],
        "PyTorch, channels-last": [sys.executable, *worker, "channels_last"],
        "Tenon": tenon,
        "Tenon, oneDNN first": ["env", "TENON_BACKEND=onednn", *tenon],
        "Tenon, native first": ["env", "TENON_BACKEND=native", *tenon],
    }
    if options.mxnet_python:
        commands["MXNet"] = [options.mxnet_python, *worker, "mxnet"]
    return commands


def compare(options: argparse.Namespace, folder: Path) -> None:
    """Runs the rounds and prints a table."""
    weights = importlib.import_module("safetensors.numpy").load_file(options.weights)
    np.savez(folder / "weights.npz", **weights)
    np.save(folder / "input.npy", np.random.default_rng(0).random((1, 3, 224, 224), np.float32))
    environment = {**os.environ, "OMP_NUM_THREADS": str(options.threads)}
    commands = contestants(options, folder)
    times: dict[str, list[float]] = {name: [] for name in commands}
    expected = None
    for _ in range(options.rounds):
        for name, command in commands.items():
            output = subprocess.check_output(command, env=environment, text=True)
            times[name] += map(float, re.findall(r"Per image: +([\d.]+)", output))
            logits = np.load(folder / "logits.npy")
            expected = logits if expected is None else expected
            np.testing.assert_allclose(logits, expected, rtol=0, atol=1e-3, err_msg=name)

    medians = {name: statistics.median(values) for name, values in times.items()}
    baseline = min(median for name, median in medians.items() if name.startswith("PyTorch"))
    print("| Contestant | ms per image | Range of the rounds | Speed against PyTorch's better |")
    print("|---|---|---|---|")
    for name, median in medians.items():
        spread = f"{min(times[name]):.1f}-{max(times[name]):.1f}"
        print(f"| {name} | {median:.1f} | {spread} | {baseline / median:.2f}x |")


def main() -> None:
    """Compares the contestants, or acts as one of them."""
    if sys.argv[1:2] == ["--worker"]:
        work(sys.argv[4], Path(sys.argv[2]), int(sys.argv[3]))
        return
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("example", help="Tenon's resnet50 program")
    parser.add_argument("weights", help="model.safetensors of timm/resnet50.a1_in1k")
    parser.add_argument("--mxnet-python", help="an interpreter that has mxnet 1.9.1")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--runs", type=int, default=20, help="timed images per round")
    with tempfile.TemporaryDirectory() as folder:
        compare(parser.parse_args(), Path(folder))


if __name__ == "__main__":
    main()
