"""Writes the small files in files/ with NumPy, safetensors, PyTorch and gguf themselves."""

from pathlib import Path

import gguf
import numpy as np
import safetensors.torch
import torch

FOLDER = Path(__file__).parent / "files"


def write_numpy() -> None:
    """Each readable file but the last three holds 0, 1, ... 23 in the shape (2, 3, 4)."""
    values = np.arange(24).reshape(2, 3, 4)
    for code in ["f2", "f4", "f8", "i1", "u1", "i4", "i8", "i2", "u2", "u4", "u8", "c8"]:
        np.save(FOLDER / f"{code}.npy", values.astype(code))
    np.save(FOLDER / "fortran_big_endian.npy", np.asfortranarray(values.astype(">f8")))
    np.save(FOLDER / "big_endian.npy", values.astype(">i4"))
    for version in (2, 3):
        with (FOLDER / f"version_{version}.npy").open("wb") as file:
            np.lib.format.write_array(file, values.astype("f4"), (version, 0))
    np.save(FOLDER / "objects.npy", np.array([None]))
    np.save(FOLDER / "structured.npy", np.zeros(1, dtype=[("a", "f4")]))
    np.savez(FOLDER / "archive.npz", a=np.zeros(1))
    x, z = np.float32([[1, 1]]), np.float32([[1, 2, 3]])
    np.savez(FOLDER / "named.npz", z=z, x=x)
    np.savez_compressed(FOLDER / "numbered.npz", x, z)
    np.save(FOLDER / "bool.npy", np.array([0, 1, 2, 255], "u1").view(bool))
    np.save(FOLDER / "scalar.npy", np.float32(2.5))
    np.save(FOLDER / "empty.npy", np.zeros((0, 3), "f4"))


def write_pytorch() -> None:
    """One array per dtype, named as Tenon names it, and both kinds of pickle."""
    dtypes = {
        "f32": torch.float32,
        "f64": torch.float64,
        "bf16": torch.bfloat16,
        "f16": torch.float16,
        "i8": torch.int8,
        "u8": torch.uint8,
        "i32": torch.int32,
        "i64": torch.int64,
        "bool": torch.bool,
    }
    arrays = {name: torch.arange(6).reshape(2, 3).to(dtype) for name, dtype in dtypes.items()}
    arrays |= {"empty": torch.zeros(0, 3), "scalaire é": torch.tensor(2.5)}
    safetensors.torch.save_file(arrays, FOLDER / "every_dtype.safetensors", {"format": "pt"})
    torch.save({}, FOLDER / "zipped.pt")
    torch.save({}, FOLDER / "legacy.pt", _use_new_zipfile_serialization=False)


def write_gguf() -> None:
    writer = gguf.GGUFWriter(FOLDER / "every_type.gguf", "test")
    for kind in gguf.GGUFValueType:
        if kind != gguf.GGUFValueType.ARRAY:
            value = {"STRING": "é", "BOOL": True}.get(kind.name, 7)
            writer.add_key_value(kind.name, value, kind)
    writer.add_array("numbers", [1, 2])
    writer.add_array("words", ["a", ""])
    for name in ("F32", "F16", "BF16", "I32", "Q4_0", "Q5_1", "Q8_0", "Q6_K"):
        stored = gguf.GGMLQuantizationType[name]
        data = np.arange(gguf.GGML_QUANT_SIZES[stored][1], dtype=np.uint8)[None]
        writer.add_tensor(name, data, raw_dtype=stored)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


if __name__ == "__main__":
    write_numpy()
    write_pytorch()
    write_gguf()
