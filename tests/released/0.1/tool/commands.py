"""Usage: commands.py TOOL [record]. Every command and flag of the tool, and its JSON.

With "record", the release wrote files/tool.json: the fields of each command, with their types.
"""

import json
import os
import shutil
import struct
import subprocess
import sys
import tempfile
from pathlib import Path

FILES = Path(__file__).resolve().parent.parent / "files"
TOOL, RECORDS = os.path.abspath(sys.argv[1]), sys.argv[2:] == ["record"]
SETTINGS = """--threads 1 --backend native --precision f32 --keep-f32 first --no-winograd --exact-nan
              --strict --flush-denormals --no-fuse --tuning tuning.json"""
GENERATED = "--dim batch=2 --shape x=2x3x8x8 --seed 3"
released = {} if RECORDS else json.loads((FILES / "tool.json").read_text())


def fields(value, path=""):
    """The type of each value by its path. The entries of a list share one."""
    if isinstance(value, dict):
        for key, each in value.items():
            yield from fields(each, f"{path}/{key}")
    elif isinstance(value, list):
        for each in value:
            yield from fields(each, f"{path}/*")
    kinds = {
        dict: "object",
        list: "list",
        str: "text",
        bool: "bool",
        int: "number",
        float: "number",
    }
    yield path, kinds.get(type(value), "null")


def check_fields(name, result):
    """More fields may come. A list may be empty, and a value null, on another machine."""
    found = {}
    for path, kind in fields(result):
        found.setdefault(path, set()).add(kind)
    if RECORDS:
        released[name] = {path: sorted(kinds - {"null"}) for path, kinds in found.items()}
    for path, kinds in released[name].items():
        if path in found:
            assert not kinds or found[path] - {"null"} <= set(kinds), (name, path, found[path])
        elif not path.endswith("/*"):
            assert "object" not in found.get(path.rpartition("/")[0], ()), (name, path)


def run(line, status=0):
    done = subprocess.run([TOOL, *line.split()], capture_output=True, text=True)
    assert done.returncode == status, (line, done.stdout, done.stderr)
    return done.stdout


def tool(line, status=0):
    result = json.loads(run(line + " --json", status))
    check_fields(" ".join(line.split()), result)
    return result


def is_near(name, expected, bound=1e-4):
    """Compares the 20 floats with which two files end."""
    got, wanted = (struct.unpack("20f", Path(path).read_bytes()[-80:]) for path in (name, expected))
    return all(abs(a - b) <= bound for a, b in zip(got, wanted))


def main():
    assert run("--version").strip() and run("-h") and run("info") and run("info f32.onnx")
    for command in ("info", "run", "bench", "profile", "check", "tune", "quantize", "accuracy"):
        assert command in run("--help") and "--json" in run(f"{command} --help")
    tool("info")
    assert tool("info f32.onnx")["operators"]["Conv"] == 2

    tool("run f32.onnx -i x.npy -o y.npy -t 1 --no-compile")
    tool(f"run f32.onnx --input x=x.npy --output y=named.npy --output-dir out {SETTINGS}")
    tool("run f32.onnx -i sample.safetensors -o all.safetensors --backend reference")
    for name in ("y.npy", "named.npy", "out/y.npy", "all.safetensors"):
        assert is_near(name, "f32_y.npy"), name
    tool("run int8.onnx -i x.npy -o y.npy --backend auto")
    assert is_near("y.npy", "int8_y.npy", 0.02)

    tool("bench f32.onnx -i x.npy -n 2 --backend onednn")
    tool(f"bench f32.onnx --warmup 1 --runs 2 --seconds 0.01 {GENERATED} {SETTINGS}")
    tool("profile f32.onnx -i x.npy -n 1 -v --no-compile")
    tool(f"""profile f32.onnx --warmup 1 --runs 2 --top 2 --verbose --trace trace.json
             --graph fused.dot {GENERATED} {SETTINGS}""")
    check_fields("trace", json.loads(Path("trace.json").read_text()))
    assert "digraph" in Path("fused.dot").read_text()

    assert tool(f"check f32.onnx {GENERATED} {SETTINGS}")["passed"]
    assert tool("check f32.onnx -i x.npy --expect y=f32_y.npy --outputs-only --no-compile")[
        "passed"
    ]
    assert not tool("check f32.onnx -i x.npy --expect int8_y.npy --tolerance 1e-5", 1)["passed"]

    tool("tune f32.onnx -i x.npy -o tuned.json --seconds-per-call 0.001 --min-speedup 1.5")
    tool(f"tune f32.onnx --output tuned.json --seconds-per-call 0.001 {GENERATED} {SETTINGS}")
    assert json.loads(Path("tuned.json").read_text())["format"] == "tenon tuning"

    os.mkdir("samples")
    shutil.copy("x.npy", "samples")
    summary = tool("""quantize f32.onnx new.onnx --samples samples -s sample.safetensors --batch 2
                      --calibration percentile --percentile 99.99 --keep-f32 first""")
    assert (summary["samples"], summary["kept"]) == (4, 1)
    for calibration in ("min_max", "entropy"):
        tool(f"quantize f32.onnx new.onnx -s x.npy --calibration {calibration}")
    report = tool(f"accuracy f32.onnx new.onnx --samples x.npy --batch 2 --top 1 --all {SETTINGS}")
    assert report["outputs"][0]["cosine"] > 0.99 and len(report["costliest"]) == 1
    tool("accuracy f32.onnx --precision bf16 -s samples")

    Path("unknown.onnx").write_bytes(b"\x3a\x0b\x0a\x09\x22\x07Unknown\x42\x02\x10\x11")
    assert tool("info unknown.onnx")["unsupported"] == ["Unknown"]
    for line, status, kind in [
        ("run f32.onnx --no-such-flag", 2, "usage"),
        ("run missing.onnx", 1, "file"),
        ("run f32.onnx -i f32_y.npy", 1, "invalid_argument"),
        ("run unknown.onnx", 1, "unsupported"),
    ]:
        assert tool(line, status)["error"]["kind"] == kind


with tempfile.TemporaryDirectory() as folder:
    os.chdir(shutil.copytree(FILES, Path(folder) / "work"))
    main()
    os.chdir(FILES)
if RECORDS:
    (FILES / "tool.json").write_text(json.dumps(released) + "\n")
print("the tool does what it did")
