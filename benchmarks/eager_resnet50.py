"""Times ResNet-50, operator by operator at batch 1, in Tenon, PyTorch eager and MXNet.

    python benchmarks/eager_resnet50.py build/bench/examples/resnet50 model.safetensors

Every contestant gets the same weights and input, keeps batch norm unfolded, and each library runs
in a process of its own. They take turns for several rounds, and their logits must agree.
"""

import argparse
import importlib
import os
import re
import statistics
import sys
import tempfile
import timeit
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from subprocess import PIPE, Popen, check_output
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


def serve(folder: Path, runs: int) -> None:
    """Times each peer that standard input names, and answers with its median in milliseconds."""
    weights, images = dict(np.load(folder / "weights.npz")), np.load(folder / "input.npy")
    networks: dict[str, Run] = {}
    for peer in map(str.strip, sys.stdin):
        if peer == "mxnet" and peer not in networks:
            networks[peer] = mxnet_network(weights, images)
        elif peer not in networks:
            networks[peer] = pytorch_network(weights, images, peer)
        run = networks[peer]
        run()
        np.save(folder / "logits.npy", run())
        print(statistics.median(timeit.repeat(run, number=1, repeat=runs)) * 1e3, flush=True)


def contestants(options: argparse.Namespace, folder: Path, stack: ExitStack) -> dict[str, Run]:
    """For each, a function that writes logits.npy and gives the milliseconds per image."""

    def start(python: str) -> Callable[[str], float]:
        command = [python, __file__, "--serve", str(folder), str(options.runs)]
        worker = stack.enter_context(Popen(command, stdin=PIPE, stdout=PIPE, text=True))

        def ask(peer: str) -> float:
            print(peer, file=worker.stdin, flush=True)
            answer = worker.stdout.readline() if worker.stdout else ""
            return float(answer or sys.exit(f"{python} could not run {peer}"))

        return ask

    def tenon(backend: str) -> float:
        command = [options.example, options.weights, folder / "input.npy"]
        command += ["--runs", str(options.runs), "--save-logits", folder / "logits.npy"]
        output = check_output(command, env={**os.environ, "TENON_BACKEND": backend}, text=True)
        return float(re.findall(r"Per image: +([\d.]+)", output)[0])

    pytorch = start(sys.executable)
    runs: dict[str, Run] = {
        "PyTorch, row-major": partial(pytorch, "contiguous_format"),
        "PyTorch, channels-last": partial(pytorch, "channels_last"),
        "Tenon": partial(tenon, "auto"),
        "Tenon, oneDNN first": partial(tenon, "onednn"),
        "Tenon, native first": partial(tenon, "native"),
    }
    if options.mxnet_python:
        runs["MXNet"] = partial(start(options.mxnet_python), "mxnet")
    return runs


def compare(options: argparse.Namespace, folder: Path, stack: ExitStack) -> None:
    """Runs the rounds and prints a table."""
    weights = importlib.import_module("safetensors.numpy").load_file(options.weights)
    np.savez(folder / "weights.npz", **weights)
    np.save(folder / "input.npy", np.random.default_rng(0).random((1, 3, 224, 224), np.float32))
    os.environ["OMP_NUM_THREADS"] = str(options.threads)
    runs = contestants(options, folder, stack)
    times: dict[str, list[float]] = {name: [] for name in runs}
    expected = None
    for _ in range(options.rounds):
        for name, run in runs.items():
            times[name].append(run())
            print(f"{name}: {times[name][-1]:.1f} ms", file=sys.stderr)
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
    if sys.argv[1:2] == ["--serve"]:
        serve(Path(sys.argv[2]), int(sys.argv[3]))
        return
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("example", help="Tenon's resnet50 program")
    parser.add_argument("weights", help="model.safetensors of timm/resnet50.a1_in1k")
    parser.add_argument("--mxnet-python", help="an interpreter that has mxnet 1.9.1")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--runs", type=int, default=20, help="timed images per round")
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        compare(parser.parse_args(), Path(folder), stack)


if __name__ == "__main__":
    main()
