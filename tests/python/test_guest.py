"""Stopping a run, and starting in a process that has a past."""

import threading

import numpy as np
import onnx.parser
import pytest
import tenon

COUNTER = """
<ir_version: 8, opset_import: ["" : 17]>
counter (int64 trips, float x) => (float y) {
  y = Loop(trips, , x) <body = body (int64 i, bool go, float in) => (bool more, float out) {
    one = Constant<value_float = 1.0>()
    more = Identity(go)
    out = Add(in, one)
  }>
}
"""
ENDLESS = {"trips": 2**63 - 1, "x": 0.0}


@pytest.fixture
def counter(tmp_path):
    onnx.save(onnx.parser.parse_model(COUNTER), tmp_path / "counter.onnx")
    return tmp_path / "counter.onnx"


def test_a_token_or_a_timeout_stops_a_run(counter):
    model, token = tenon.load(counter), tenon.CancelToken()
    threading.Timer(0.02, token.cancel).start()
    with pytest.raises(tenon.Cancelled, match="was cancelled"):
        model.run(ENDLESS, cancel=token)
    assert token.is_cancelled
    with pytest.raises(tenon.Cancelled, match="deadline"):
        model.run(ENDLESS, timeout=0.02)
    with pytest.raises(tenon.Cancelled), tenon.cancel_scope(token):
        tenon.compile(tenon.relu)(np.ones(2))
    with pytest.raises(tenon.InvalidArgument, match="seconds"):
        model.run(ENDLESS, timeout="soon")
    assert model.run({"trips": 3, "x": 0.0}, timeout=1e9)["y"] == 3


@pytest.mark.parametrize("compiled", [True, False])
def test_ctrl_c_stops_a_run(run_script, counter, compiled):
    script = f"""
        import os, signal, sys, tenon, threading
        signal.signal(signal.SIGINT, signal.default_int_handler)
        model = tenon.load(sys.argv[1], compile={compiled})
        try:
            threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
            model.run({ENDLESS}, timeout=60)
        except KeyboardInterrupt:
            print(model.run(dict(trips=3, x=0.0))["y"])
    """
    assert run_script(script, counter) == "3.0\n"


def test_a_forked_child_may_be_the_first_to_import(run_script):
    script = """
        import os, signal, torch, warnings
        warnings.simplefilter("ignore")
        torch.set_num_threads(2)
        torch.ones(2000, 2000).exp().sum()
        if os.fork() == 0:
            signal.alarm(60)
            import tenon
            x, w = tenon.ones((1, 32, 56, 56)), tenon.ones((32, 32, 3, 3))
            for backend in ("native", "onednn"):
                with tenon.scope(threads=2, backend=backend):
                    a = tenon.ones((300, 300), "f64")
                    largest = float(tenon.conv(x, w).numpy().max())
                    print(round(largest), int((a @ a)[0, 0]), flush=True)
            os._exit(0)
        assert os.wait()[1] == 0
    """
    assert run_script(script) == "288 300\n" * 2
