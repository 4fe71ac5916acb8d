"""Settings, observers, statistics and files."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import tenon
from numpy.testing import assert_array_equal


def test_scopes_nest_end_and_stay_on_their_thread():
    before = tenon.current_settings()
    with tenon.scope(backend="reference", threads=1), tenon.scope(threads=3, precision="bf16"):
        now = tenon.current_settings()
        assert (now.backend, now.threads, now.precision) == ("reference", 3, "bf16")
        tenon.exp(tenon.ones(4))
        assert tenon.last_call().backend == "reference"
        with ThreadPoolExecutor(1) as pool:
            assert pool.submit(tenon.current_settings).result() == before
    assert tenon.current_settings() == before


def test_every_setting_can_be_configured():
    before = tenon.current_settings()
    wanted = tenon.Settings("native", 3, True, True, "fallback", True, False, "bf16")
    try:
        tenon.configure(**vars(wanted))
        assert (tenon.current_settings(), tenon.num_threads()) == (wanted, 3)
    finally:
        tenon.configure(**vars(before))


@pytest.mark.parametrize(
    "setting", [{"threads": -1}, {"threads": "2"}, {"backend": "gpu"}, {"precision": "int4"}]
)
def test_a_bad_setting_is_named(setting):
    with pytest.raises(tenon.InvalidArgument, match=next(iter(setting))):
        tenon.configure(**setting)


def test_the_log_can_be_handled():
    lines = []
    tenon.set_log_handler(lines.append)
    try:
        with tenon.scope(log="dispatch"):
            tenon.exp(tenon.ones(4))
    finally:
        tenon.set_log_handler(None)
    assert lines == [str(tenon.last_call())]


def test_a_profiler_keeps_what_its_block_ran():
    x = tenon.ones((4, 4))
    with tenon.Profiler() as profiler, tenon.named("outer"), tenon.named("inner", tag="t"):
        tenon.exp(x)
        profiler.clear()
        x @ x @ x
        assert len(profiler.calls()) == 2
    tenon.exp(x)
    reports = [(call.op, call.name, call.tag) for call in profiler.calls()]
    assert reports == [("matmul", "outer/inner", "t")] * 2
    (row,) = profiler.rows()
    assert (row.calls, row.flops) == (2, 256) and row.implementation in profiler.table()


def test_a_monitor_may_keep_arrays_and_may_raise():
    seen = []
    compiled = tenon.compile(lambda x: tenon.negative(tenon.abs(x)), fuse=False)
    with tenon.Monitor(lambda call, inputs, outputs: seen.append((call.op, *outputs.values()))):
        compiled([-1.0])
    compiled([5.0])
    assert [(op, y.item()) for op, y in seen[:2]] == [("abs", 1), ("negative", -1)]
    with pytest.raises(ZeroDivisionError), tenon.Monitor(lambda *arguments: 1 / 0):
        tenon.exp(1.0)
    assert tenon.exp(0.0).item() == 1


def test_cache_statistics_and_limits():
    x, limits = tenon.ones(17), tenon.cache_limits()
    tenon.release_memory()
    before = tenon.cache_stats()
    for is_warm in (False, True):
        tenon.exp(x)
        assert tenon.last_call().cache_hit == is_warm
    after = tenon.cache_stats()
    assert (after.hits - before.hits, after.misses - before.misses, after.entries) == (1, 1, 1)
    try:
        tenon.set_cache_limits(entries=0)
        assert (tenon.cache_stats().entries, tenon.cache_limits().bytes) == (0, limits.bytes)
    finally:
        tenon.set_cache_limits(**vars(limits))


def test_system_info():
    info = tenon.system_info()
    assert (info.version, info.threads) == (tenon.__version__, tenon.num_threads())
    assert info.cpu and info.blas and info.simd


def test_npy_files_are_numpys(tmp_path, normal):
    path, a = tmp_path / "not utf-8 \udcff.npy", normal(3, 4).T
    tenon.save_npy(path, a)
    assert_array_equal(np.load(path), a)
    np.save(path, a + 1)
    assert_array_equal(tenon.load_npy(path), a + 1)
    path.unlink()
    with pytest.raises(tenon.FileError, match="not utf-8") as caught:
        tenon.load_npy(path)
    assert isinstance(caught.value, OSError)


def test_safetensors_keep_order_dtypes_and_metadata(tmp_path):
    arrays, metadata = {"z": tenon.ones(2, "bf16"), "a": np.arange(3)}, {}
    tenon.save_safetensors(tmp_path / "file", arrays, {"made by": "a test"})
    loaded = tenon.load_safetensors(tmp_path / "file", metadata)
    described = [(name, x.dtype, x.tolist()) for name, x in loaded.items()]
    assert described == [("z", "bf16", [1, 1]), ("a", "i64", [0, 1, 2])]
    assert metadata == {"made by": "a test"}
