"""Computes with PyTorch the values that the reference kernels are held to.

    python tests/ops/golden/generate.py [FAMILY...]

Each families/FAMILY.py has a function `cases` that yields its cases, and becomes
values/FAMILY.json.
"""

import argparse
import json
import math
import runpy
from pathlib import Path
from typing import Any

import torch
from cases import Case

FOLDER = Path(__file__).parent
DTYPES = {
    torch.float32: "f32",
    torch.float64: "f64",
    torch.bfloat16: "bf16",
    torch.float16: "f16",
    torch.int8: "i8",
    torch.uint8: "u8",
    torch.int32: "i32",
    torch.int64: "i64",
    torch.bool: "bool",
    torch.int16: "i16",
}


def encode(value: Any, digits: int = 17) -> Any:
    """Makes a tensor or an attribute fit for JSON, which has no NaN or infinity."""
    if isinstance(value, torch.Tensor):
        elements = value.long() if value.dtype == torch.bool else value.detach()
        return {
            "dtype": DTYPES[value.dtype],
            "shape": list(value.shape),
            "values": encode(elements.flatten().tolist(), digits),
        }
    if isinstance(value, list | tuple):
        return [encode(element, digits) for element in value]
    if isinstance(value, float):
        return float(f"{value:.{digits}g}") if math.isfinite(value) else str(value)
    return DTYPES[value] if isinstance(value, torch.dtype) else value


def line_of(case: Case) -> str:
    """Runs a case on copies of its inputs, which PyTorch may overwrite."""
    outputs = case.function(*(None if x is None else x.clone() for x in case.inputs))
    record = {
        "op": case.op,
        "attributes": {name: encode(value) for name, value in case.attributes.items()},
        "inputs": encode(list(case.inputs)),
        "outputs": encode([outputs] if isinstance(outputs, torch.Tensor) else list(outputs), 9),
    }
    return json.dumps(record, separators=(",", ":"))


def main() -> None:
    """Writes the file of each family that is named, or of all."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("families", nargs="*")
    every_family = sorted(path.stem for path in (FOLDER / "families").glob("*.py"))
    for family in parser.parse_args().families or every_family:
        torch.manual_seed(0)
        module = runpy.run_path(str(FOLDER / "families" / f"{family}.py"))
        lines = [line_of(case) for case in module["cases"]()]
        (FOLDER / "values" / f"{family}.json").write_text("[\n" + ",\n".join(lines) + "\n]\n")
        print(f"{family}: {len(lines)} cases")


if __name__ == "__main__":
    main()
