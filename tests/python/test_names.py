"""Python has the names and defaults of the C++ headers."""

import inspect
import re
from pathlib import Path

import pytest
import tenon

INCLUDE = Path(__file__).parents[2] / "include"
HEADERS = re.sub(r"//.*", "", "".join(path.read_text() for path in INCLUDE.rglob("*.hpp")))


@pytest.mark.parametrize(
    ("struct", "function"),
    [
        ("Settings", tenon.configure),
        ("Settings", tenon.scope),
        ("Settings", tenon.compile),
        ("CompileOptions", tenon.compile),
        ("ModelOptions", tenon.load),
        ("DecoderOptions", tenon.load_decoder),
        ("TrainableDecoderOptions", tenon.load_trainable_decoder),
        ("DecoderForwardOptions", tenon.TrainableDecoder.logits),
        ("DecoderLossOptions", tenon.TrainableDecoder.loss),
        ("MergeOptions", tenon.save_merged_decoder),
        ("FeedOptions", tenon.Sequence.feed),
        ("GenerateOptions", tenon.Sequence.generate),
        ("QuantizeOptions", tenon.quantize),
        ("TuningOptions", tenon.Tuner),
        ("CacheLimits", tenon.set_cache_limits),
        ("GradOptions", tenon.grad),
        ("SgdOptions", tenon.Sgd),
        ("AdamWOptions", tenon.AdamW),
    ],
)
def test_each_option_is_a_keyword_with_the_same_default(struct, function):
    body = re.search(rf"struct {struct} {{(.*?)\n}};", HEADERS, re.DOTALL)[1]
    fields = dict(re.findall(r"(\w+)(?: = (?:\w+::)?([^;]+))?;", body))
    fields.pop("settings", None)
    parameters = inspect.signature(function).parameters
    assert fields and set(fields) <= set(parameters)
    for name, default in fields.items():
        given = parameters[name].default
        if default in ("", "{}"):
            assert not given, name
        elif isinstance(given, bool | str):
            assert str(given).lower() == default, name
        else:
            assert given == float(default), name


def test_each_setter_is_there():
    setters = set(re.findall(r"^\S+ void (set_\w+)", HEADERS, re.MULTILINE))
    # An allocator is called under the library's locks, where it must not wait for Python's.
    assert setters - set(tenon.__all__) == {"set_allocator"}


def test_each_shortcut_changes_its_setting(run_script):
    run_script("""
        import tenon
        tenon.set_backend("native")
        tenon.set_check(True)
        tenon.set_strict(True)
        tenon.set_log("fallback")
        tenon.set_cache_bytes(4096)
        now = tenon.current_settings()
        assert (now.backend, now.check, now.strict, now.log) == ("native", True, True, "fallback")
        assert tenon.cache_limits().bytes == 4096
    """)
