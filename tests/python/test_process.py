"""Living in one process with threads, other libraries and the interpreter's exit."""

import os
import re
import sys
import threading
from pathlib import Path

import pytest
import tenon
from mypy import api as mypy


def test_other_threads_run_during_a_call():
    x, go, ran = tenon.ones((256, 256)), threading.Event(), threading.Event()
    other = threading.Thread(target=lambda: go.wait() and ran.set())
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)  # The lock now changes hands only when its holder lets go.
    try:
        other.start()
        go.set()
        for _ in range(10000):
            tenon.matmul(x, x)
            if ran.is_set():
                break
        assert ran.is_set()
    finally:
        sys.setswitchinterval(interval)
        other.join()


@pytest.mark.parametrize(
    "order", ["tenon, torch, onnx, onnxruntime", "onnxruntime, onnx, torch, tenon"]
)
def test_either_import_order_works(run_script, small_model, tmp_path, order):
    path = tmp_path / "small.onnx"
    path.write_bytes(small_model.SerializeToString())
    script = f"""
        import {order}, numpy, sys
        onnx.checker.check_model(sys.argv[1], full_check=True)
        inputs = dict(x=numpy.ones((2, 3), "f4"), shift=numpy.arange(2))
        theirs = onnxruntime.InferenceSession(sys.argv[1]).run(None, inputs)[0]
        assert (tenon.load(sys.argv[1]).run(inputs)["z"] == theirs).all()

        x, w = torch.randn(2, 16, 20, 20), torch.randn(16, 16, 3, 3)
        torch.set_num_threads(1)
        with tenon.scope(threads=2):
            ours = torch.from_dlpack(tenon.conv(x, w))
        assert torch.get_num_threads() == 1
        assert torch.allclose(ours, torch.conv2d(x, w), atol=1e-3)
    """
    run_script(script, path)


def test_importing_loads_no_other_framework(run_script):
    loaded = run_script("import sys, tenon.onnx_backend; print(*sys.modules)").split()
    assert not {"onnx", "torch", "ml_dtypes"} & set(loaded)


@pytest.mark.parametrize(
    "work",
    [
        "tenon.conv(x, x[..., :3, :3])",
        "tenon.relu(a[0, 0, 0, :2])",
        "tenon.compile(lambda y: time.sleep(0.001) or y + 1)(x)",
        "with tenon.Monitor(lambda *call: time.sleep(0.001)): tenon.relu(x)",
        "with tenon.Monitor(lambda *call: ready.release() or time.sleep(1e6)): tenon.relu(x)",
    ],
)
def test_the_interpreter_exits_while_daemon_threads_work(run_script, work):
    run_script(f"""
        import threading, time, numpy, tenon
        a = numpy.ones((16, 32, 32, 32), "f4")
        x, ready = tenon.asarray(a), threading.Semaphore(0)
        def loop():
            while True:
                {work}
                ready.release()
        for _ in range(3):
            threading.Thread(target=loop, daemon=True).start()
        for _ in range(3):
            ready.acquire()
    """)


def test_the_interpreter_exits_with_everything_still_open(run_script):
    script = """
        import atexit
        atexit.register(lambda: print(compiled(x).tolist()))
        import numpy, tenon
        x = tenon.asarray(numpy.ones(2, "f4"))
        compiled = tenon.compile(lambda y: y + x)
        tenon.set_log_handler(lambda line: x)
        held = [tenon.scope(log="warnings"), tenon.Profiler(), tenon.Monitor(lambda *call: x)]
        for each in held:
            each.__enter__()
        held += [x.__dlpack__(), x.numpy(), compiled(x)]
    """
    assert run_script(script) == "[2.0, 2.0]\n"


def test_a_forked_child_computes_and_exits(run_script):
    run_script("""
        import os, sys, threading, warnings, tenon
        warnings.simplefilter("ignore")
        x = tenon.ones((256, 256))
        def loop():
            while True:
                x @ x
        x @ x
        threading.Thread(target=loop, daemon=True).start()
        if os.fork() == 0:
            sys.exit(int((x @ x)[0, 0]) - 256)
        assert os.wait()[1] == 0
    """)


def test_a_type_checker_sees_the_signatures(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MYPYPATH", str(Path(tenon.__file__).parents[1]))
    program = """
import numpy, tenon
y = tenon.conv(tenon.ones((1, 1, 3)) * 2, numpy.ones((1, 1, 1), "f4"), stride=2)
size: int = tenon.top_k(y, 1).indices.size
tenon.pad(y, 1, mode="mirror")
"""
    report = mypy.run(["--strict", "--cache-dir", os.devnull, "-c", program])[0]
    assert re.findall(r"^(.*?): error", report, re.MULTILINE) == ["<string>:5"], report
