"""Facts about this Linux machine and this process."""

import ctypes
import os
import platform
import re
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path


def cpu_name() -> str:
    """Returns the processor's model name, or its architecture if the kernel gives none."""
    match = re.search(r"^model name\s*: (.*)$", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    return match[1] if match else platform.machine()


def peak_resident_bytes(process: int | str = "self") -> int:
    """Returns the most memory that a process has held, mapped files included."""
    return 1024 * int(Path(f"/proc/{process}/status").read_text().split("VmHWM:")[1].split()[0])


def resident_bytes() -> int:
    """Returns the memory that this process holds now."""
    return 1024 * int(Path("/proc/self/status").read_text().split("VmRSS:")[1].split()[0])


def reset_peak_resident_bytes() -> None:
    """Lowers the peak to what the process holds now."""
    Path("/proc/self/clear_refs").write_text("5")


def _thread_nanoseconds() -> Counter[int]:
    times: Counter[int] = Counter()
    for task in Path("/proc/self/task").iterdir():
        with suppress(OSError):  # The thread has just ended.
            times[int(task.name)] = int((task / "schedstat").read_text().split()[0])
    return times


def separate_threads(work: Callable[[], object], threads: int) -> None:
    """Gives the threads that `work` keeps busiest disjoint sets of the parent's CPUs.

    A scheduler may wake them all on one core after a pause, and leave them there for a whole turn.
    """
    cpus = sorted(os.sched_getaffinity(os.getppid()))
    before = _thread_nanoseconds()
    work()
    for rank, (thread, _) in enumerate((_thread_nanoseconds() - before).most_common(threads)):
        with suppress(ProcessLookupError):
            os.sched_setaffinity(thread, cpus[rank::threads] or cpus)


def compiled(source: Path) -> ctypes.CDLL:
    """Builds a C file for this CPU, and loads it."""
    with tempfile.TemporaryDirectory() as scratch:
        library = Path(scratch, f"{source.stem}.so")
        flags = ["-O3", "-march=native", "-ffp-contract=fast", "-shared", "-fPIC"]
        subprocess.run([os.environ.get("CC", "cc"), *flags, source, "-o", library], check=True)
        return ctypes.CDLL(str(library))


def best_rate(work: Callable[[int], float], threads: int, tries: int) -> float:
    """Returns the most a second that `threads` do together, where `work(thread)` says how much."""
    cpus = sorted(os.sched_getaffinity(0))

    def pinned(thread: int) -> float:
        # Over so short a time the scheduler may leave two threads on one core.
        os.sched_setaffinity(0, cpus[thread::threads] or cpus)
        return work(thread)

    rates = []
    with ThreadPoolExecutor(threads) as pool:
        for _ in range(tries):
            begin = time.perf_counter()
            done = sum(pool.map(pinned, range(threads)))
            rates.append(done / (time.perf_counter() - begin))
    return max(rates)


def fma_peak(threads: int) -> float | None:
    """Returns the f32 operations a second that `threads` reach, or None without a C compiler."""
    try:
        multiply_add = compiled(Path(__file__).with_name("fma_peak.c")).multiply_add
    except (OSError, subprocess.CalledProcessError) as error:
        print(f"the FMA peak is not measured: {error}", file=sys.stderr)
        return None
    multiply_add.argtypes = [ctypes.c_long]
    multiply_add.restype = ctypes.c_double
    # A neighbour on the host may halve a core's rate for a second, so tries are short and many.
    return best_rate(lambda _: float(multiply_add(1_000_000)), threads, tries=150)
