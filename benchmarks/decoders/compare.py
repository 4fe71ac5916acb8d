"""Compares Tenon's decoder with llama.cpp on the same files: speed, accuracy and memory."""

import argparse
import ctypes
import statistics
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path
from pydoc_data.topics import topics
from typing import Any

import numpy as np
import tenon
import torch
import transformers

from ..models import machine
from ..models.changing import distance
from ..models.compare import positive
from ..models.worker import Worker
from . import files
from .engines import PEERS, TENON, Driver, Logits, Setup, llama_cpp_quantize, llama_cpp_version

PROMPT = 256
LONG_PROMPT = 4000
STEPS = 24
BATCH = 8
PASSAGES = 4
TOLERANCE = 0.15
"""Of the distance from llama.cpp's logits over their length. Both round activations to 8 bits."""

COPY_TASK = """Copy this text exactly:

The harbour opens at six in the morning and closes when the last ferry has left. Visitors may \
leave their bicycles beside the old customs house, but not on the bridge. Tickets for the islands \
are sold at the green kiosk, which also keeps lost property for thirty days. In winter the \
northern pier is closed, and all boats leave from the landing behind the fish market. \
Dogs travel free."""


@dataclass(frozen=True)
class Subject:
    source: Callable[[], Any]
    mix: str

    def file(self, folder: Path) -> Path:
        whole = folder / f"{self.source.__name__}.gguf"
        path = whole.with_suffix(f".{self.mix}.gguf")
        folder.mkdir(parents=True, exist_ok=True)
        partial = folder / "partial.gguf"
        if not path.exists():
            if not whole.exists():
                files.write_gguf(self.source(), partial, files.rounded_to("BF16"))
                partial.rename(whole)
            llama_cpp_quantize(whole, partial, self.mix)
            partial.rename(path)
        return path


SUBJECTS = {
    "smollm2-q8_0": Subject(files.smollm2, "Q8_0"),
    "smollm2-q4_0": Subject(files.smollm2, "Q4_0"),
    "370m-q4_k_m": Subject(files.seeded_370m, "Q4_K_M"),
}


class WrongAnswerError(Exception):
    """A timed call did not compute what it should."""


class Bandwidth:
    """Times reading a gigabyte on some threads."""

    def __init__(self, threads: int) -> None:
        self._read = machine.compiled(Path(__file__).with_name("bandwidth.c")).read_all
        self._read.argtypes = [ctypes.c_void_p, ctypes.c_size_t]
        self._parts = [np.ones(2**27 // threads, np.uint64) for _ in range(threads)]

    def __call__(self) -> float:
        """Returns bytes a second."""

        def read(thread: int) -> float:
            part = self._parts[thread]
            self._read(part.ctypes.data, part.size)
            return part.nbytes

        return machine.best_rate(read, len(self._parts), tries=2)


def median_ratio(above: Sequence[float], below: Sequence[float]) -> float:
    return statistics.median(a / b for a, b in zip(above, below, strict=True))


def divergence(expected: Logits, actual: Logits) -> float:
    """Returns the mean over the positions of the KL divergence from `expected`, in nats."""
    p, q = (torch.from_numpy(each).double().log_softmax(-1) for each in (expected, actual))
    return float((p.exp() * (p - q)).sum(-1).mean())


def passage_logits(worker: Worker, text: list[int]) -> Logits:
    passages = (text[i * PROMPT : (i + 1) * PROMPT] for i in range(PASSAGES))
    return np.concatenate([worker.call(Driver.prompt, each, True)[1] for each in passages])


class Contest:
    """The contestants on one file. Each method yields rows: a measure and its result."""

    def __init__(self, workers: dict[str, Worker], text: list[int], rounds: int) -> None:
        self._workers, self._text, self._rounds = workers, text, rounds
        self._ours = workers[TENON]

    def _race(
        self, method: Any, *arguments: Any, between: Callable[[], None] = lambda: None
    ) -> tuple[list[float], list[float]]:
        """Returns Tenon's times in alternating turns, and those of llama.cpp's faster setting."""
        times: dict[str, list[float]] = {name: [] for name in self._workers}
        for _ in range(self._rounds):
            logits = {}
            for name, worker in self._workers.items():
                seconds, logits[name] = worker.call(method, *arguments)
                times[name].append(seconds)
            between()
            if (worst := max(distance(logits[TENON], logits[name]) for name in PEERS)) > TOLERANCE:
                raise WrongAnswerError(f"the logits are {worst:.2f} away from llama.cpp's")
        return times[TENON], min((times[name] for name in PEERS), key=statistics.median)

    @staticmethod
    def _rates(tokens: int, ours: list[float], theirs: list[float]) -> str:
        rates = (f"{tokens / statistics.median(times):.0f}" for times in (ours, theirs))
        return f"{' against '.join(rates)}: {median_ratio(theirs, ours):.2f}x"

    def prompt(self) -> Iterator[tuple[str, str]]:
        times = self._race(Driver.prompt, self._text[:PROMPT])
        yield f"A prompt of {PROMPT}, tokens/s", self._rates(PROMPT, *times)

    def one_at_a_time(
        self, after: int, info: tenon.DecoderInfo, bandwidth: Bandwidth
    ) -> Iterator[tuple[str, str]]:
        for worker in self._workers.values():
            worker.call(Driver.prompt, self._text[:after])
        limits: list[float] = []
        tokens = self._text[after : after + STEPS + 1]
        ours, theirs = self._race(
            Driver.one_at_a_time, after, tokens, between=lambda: limits.append(bandwidth())
        )
        yield f"One at a time after {after}, tokens/s", self._rates(STEPS, ours, theirs)
        # These models tie the head to the embeddings, so each step reads all weights.
        read = sum(info.weight_bytes.values()) + after * info.cache_bytes_per_token
        share = median_ratio([STEPS * read / seconds for seconds in ours], limits)
        yield (
            f"Of the memory bandwidth, after {after}",
            f"{share:.0%} of {statistics.median(limits) / 1e9:.1f} GB/s",
        )

    def batch(self) -> Iterator[tuple[str, str]]:
        tokens = self._text[PROMPT : PROMPT + STEPS + 1]
        ratios = []
        for _ in range(self._rounds):
            one, alone = self._ours.call(Driver.one_at_a_time, PROMPT, tokens)
            many, together = self._ours.call(Driver.in_a_batch, BATCH, PROMPT, tokens)
            if not np.array_equal(alone, together):
                raise WrongAnswerError("a batch changed the logits")
            ratios.append(BATCH * one / many)
        yield f"{BATCH} sequences over one, tokens/s", f"{statistics.median(ratios):.2f}x"

    def lookup(self, prompt: list[int]) -> Iterator[tuple[str, str]]:
        ratios = []
        for _ in range(self._rounds):
            plain, text = self._ours.call(Driver.generate, prompt, 80, False)
            quick, same = self._ours.call(Driver.generate, prompt, 80, True)
            if text != same:
                raise WrongAnswerError("prompt lookup changed the text")
            ratios.append(plain / quick)
        yield "Prompt lookup on a copying task", f"{statistics.median(ratios):.2f}x"

    def memory(self, path: Path) -> Iterator[tuple[str, str]]:
        peak, cache = self._ours.call(Driver.peak_bytes)
        allowed = 1.15 * path.stat().st_size + cache + 50e6
        yield "Peak memory, MB", f"{peak / 1e6:.0f}, of {allowed / 1e6:.0f} allowed"

    def accuracy(self, expected: Logits) -> Iterator[tuple[str, str]]:
        found = {
            name: divergence(expected, passage_logits(worker, self._text))
            for name, worker in self._workers.items()
        }
        ours = found.pop(TENON)
        theirs = min(found.values())
        yield "KL divergence", f"{ours:.4f} against {theirs:.4f}: {ours / theirs:.2f}x"


def reference_logits(model: Any, text: list[int]) -> Logits:
    with torch.no_grad():
        passages = torch.tensor(text[: PASSAGES * PROMPT]).reshape(PASSAGES, PROMPT)
        logits: Logits = model(passages).logits.flatten(0, 1).numpy()
    return logits


def checkpoint_rows(threads: int, text: list[int], expected: Logits) -> Iterator[str]:
    """Yields what becomes of SmolLM2's own checkpoint under each choice of weights."""
    folder = files.smollm2_folder()
    for setup in (Setup(threads, cache="f32"), Setup(threads, "q8"), Setup(threads, "q4")):
        with closing(Worker(TENON, setup, folder, Driver)) as worker:
            logits = passage_logits(worker, text)
        size = sum(tenon.inspect_decoder(folder, setup.weights).weight_bytes.values())
        yield (
            f"| {setup.weights} | {setup.cache} | {size / 1e6:.1f} | "
            f"{divergence(expected, logits):.4f} | {np.abs(logits - expected).max():.1e} |"
        )


def main(arguments: Sequence[str] | None = None) -> int:
    """Prints the tables. A wrong answer ends it with an error."""
    parser = argparse.ArgumentParser(prog=f"python -m {__package__}.compare", description=__doc__)
    add = parser.add_argument
    measures = ("speed", "long", "accuracy")
    add("--files", nargs="+", choices=SUBJECTS, default=list(SUBJECTS))
    add("--measures", nargs="+", choices=measures, default=measures)
    add("--threads", type=positive, default=2, metavar="N")
    add("--rounds", type=positive, default=7, metavar="N", help="turns of which medians are taken")
    add("--folder", type=Path, default=Path("build/models"), help="where the files are kept")
    options = parser.parse_args(arguments)
    paths = {name: SUBJECTS[name].file(options.folder) for name in options.files}
    tokenizer = transformers.AutoTokenizer.from_pretrained(files.smollm2_folder())
    text = tokenizer.encode(topics["execmodel"] + topics["specialnames"][:20000], verbose=False)
    task = tokenizer.apply_chat_template(
        [{"role": "user", "content": COPY_TASK}], add_generation_prompt=True
    )["input_ids"]
    expected = {}
    for source in {SUBJECTS[name].source for name in paths if "accuracy" in options.measures}:
        expected[source] = reference_logits(source(), text)
    bandwidth = Bandwidth(options.threads)

    print(f"{machine.cpu_name()}, {options.threads} threads\n{llama_cpp_version()}\n")
    print("| File | Measure | Tenon, against llama.cpp |\n|---|---|---|")
    for name, path in paths.items():
        source, info = SUBJECTS[name].source, tenon.inspect_decoder(path)
        with ExitStack() as stack:
            workers = {}
            for contestant in (TENON, *PEERS):
                worker = Worker(contestant, Setup(options.threads), path, Driver)
                workers[contestant] = stack.enter_context(closing(worker))
                worker.call(Driver.warm_up, text[:PROMPT])
            contest = Contest(workers, text, options.rounds)
            rows = []
            if "speed" in options.measures:
                rows += [contest.prompt(), contest.one_at_a_time(PROMPT, info, bandwidth)]
            if "long" in options.measures:
                rows += [contest.one_at_a_time(LONG_PROMPT, info, bandwidth), contest.memory(path)]
            if "speed" in options.measures:
                rows += [contest.batch()] + [contest.lookup(task)] * (source is files.smollm2)
            if "accuracy" in options.measures:
                rows += [contest.accuracy(expected[source])]
            for measure, result in (row for some in rows for row in some):
                print(f"| {name} | {measure} | {result} |", flush=True)
    if files.smollm2 in expected:
        print("\n| SmolLM2's weights | Cache | MB | KL divergence | Largest error of a logit |")
        print("|---|---|--:|--:|--:|")
        print(*checkpoint_rows(options.threads, text, expected[files.smollm2]), sep="\n")
    return 0


if __name__ == "__main__":
    sys.exit(main())
