import pytest
import tenon

LAYER = """
    import sys, tenon
    x, w = tenon.randn((1, 8, 6, 6), seed=1), tenon.randn((8, 8, 3, 3), seed=2)
    loaded = len(sys.argv) > 2 and tenon.load_tuning(sys.argv[1])
    with tenon.Tuner(seconds_per_call=0, min_speedup=1):
        tenon.conv(x, w)
    if not loaded:
        tenon.save_tuning(sys.argv[1])
    print(tenon.last_call().implementation, tenon.last_call().tuned, tenon.tuning_choices())
"""


def test_another_process_finds_the_same_choices(run_script, tmp_path):
    measured = run_script(LAYER, tmp_path / "tuning.json")
    assert "call='conv(" in measured
    assert run_script(LAYER, tmp_path / "tuning.json", "load") == measured


def test_a_damaged_file_is_ignored_with_a_warning(tmp_path):
    (tmp_path / "tuning.json").write_text('{"format": ')
    lines = []
    tenon.set_log_handler(lines.append)
    try:
        assert tenon.load_tuning(tmp_path / "tuning.json") is False
    finally:
        tenon.set_log_handler(None)
    assert len(lines) == 1
    assert "damaged" in lines[0]


def test_one_tuner_at_a_time_and_choices_can_be_cleared(normal):
    with tenon.Tuner(seconds_per_call=0):
        tenon.linear(normal(4, 8), normal(8, 8))
        with pytest.raises(tenon.InvalidArgument, match="another one"), tenon.Tuner():
            pass
    assert [choice.call.split("(")[0] for choice in tenon.tuning_choices()] == ["linear"]
    tenon.clear_tuning()
    assert tenon.tuning_choices() == []
