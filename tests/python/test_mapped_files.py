"""GGUF files, held to the gguf package, and safetensors in shards."""

import json
import struct
from pathlib import Path

import gguf
import numpy as np
import pytest
import tenon
from numpy.testing import assert_array_equal

EVERY_TYPE = Path(__file__).parents[1] / "io/files/every_type.gguf"


def write(path, arrays, prepare=lambda writer: None, kind=None, **options):
    writer = gguf.GGUFWriter(path, "test", **options)
    prepare(writer)
    for name, array in arrays.items():
        writer.add_tensor(name, array, raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


@pytest.mark.parametrize("version", [2, 3])
def test_contents_are_those_that_the_gguf_package_reads(version, tmp_path):
    path = tmp_path / "file.gguf"
    path.write_bytes(b"GGUF" + struct.pack("<I", version) + EVERY_TYPE.read_bytes()[8:])
    theirs = gguf.GGUFReader(path)
    metadata, tensors = tenon.load_gguf(path)
    fields = {key: field.contents() for key, field in theirs.fields.items() if key[:5] != "GGUF."}
    assert metadata == fields
    assert {key: type(metadata[key]) for key in fields} == {k: type(v) for k, v in fields.items()}
    assert set(tensors) == {tensor.name for tensor in theirs.tensors}
    for tensor in theirs.tensors:
        data, name, shape = tensors[tensor.name]
        assert shape == tuple(reversed(tensor.shape))
        assert (data.dtype if name == "dense" else name) == tensor.tensor_type.name.lower()
        if data.dtype == "bf16":
            assert_array_equal(data.astype("f32"), gguf.dequantize(tensor.data, tensor.tensor_type))
        else:
            assert_array_equal(data, tensor.data)


def test_a_large_tensor_is_not_read_until_it_is_used(tmp_path, normal):
    arrays = {"odd": normal(3), "large": normal(2, 1000, 1000)}
    path = write(tmp_path / "é 1.gguf", arrays, lambda writer: writer.add_custom_alignment(256))
    before = tenon.memory_stats().allocations
    tensors = tenon.load_gguf(path).tensors
    assert tenon.memory_stats().allocations == before
    assert_array_equal(tensors["large"].data, arrays["large"])


def test_a_split_file_is_joined(tmp_path, normal):
    arrays = {name: normal(4) for name in "abcde"}
    write(tmp_path / "m.gguf", arrays, split_max_tensors=2, small_first_shard=True)
    first, second, *_ = sorted(tmp_path.iterdir())
    for name, tensor in tenon.load_gguf(first).tensors.items():
        assert_array_equal(tensor.data, arrays.pop(name))
    assert not arrays
    with pytest.raises(tenon.FileError, match="give the first"):
        tenon.load_gguf(second)
    second.unlink()
    with pytest.raises(tenon.FileError, match=second.name):
        tenon.load_gguf(first)


def test_a_file_that_is_cut_anywhere_is_refused(tmp_path):
    whole = EVERY_TYPE.read_bytes()
    last = gguf.GGUFReader(EVERY_TYPE).tensors[-1]
    for size in range(4, last.data_offset + last.n_bytes):
        (tmp_path / "cut.gguf").write_bytes(whole[:size])
        with pytest.raises(tenon.FileError, match="cut off"):
            tenon.load_gguf(tmp_path / "cut.gguf")


@pytest.mark.parametrize(
    ("at", "replacement", "message"),
    [
        (0, b"version https://git-lfs", "Git LFS"),
        (4, struct.pack("<I", 1), "version is 1"),
        (4, struct.pack(">I", 3), "big-endian"),
        (8, struct.pack("<Q", 2**60), f"claims {2**60} tensors"),
        (16, struct.pack("<q", -1), f"claims {2**64 - 1} keys"),
        (24, struct.pack("<Q", 2**40), "a string needs"),
        (52, struct.pack("<I", 99), "general.architecture.*number 99"),
    ],
)
def test_damage_is_named(at, replacement, message, tmp_path):
    damaged = bytearray(EVERY_TYPE.read_bytes())
    damaged[at : at + len(replacement)] = replacement
    (tmp_path / "bad.gguf").write_bytes(damaged)
    with pytest.raises(tenon.FileError, match=f"bad.gguf.*{message}"):
        tenon.load_gguf(tmp_path / "bad.gguf")


@pytest.mark.parametrize("name", ["Q2_K", "Q3_K", "IQ4_NL", "IQ4_XS", "IQ1_M", "TQ2_0", "MXFP4"])
def test_a_type_that_tenon_lacks_is_named(name, tmp_path):
    kind = gguf.GGMLQuantizationType[name]
    block = np.zeros((1, gguf.GGML_QUANT_SIZES[kind][1]), np.uint8)
    with pytest.raises(tenon.FileError, match=f"tensor 'w'.*{name}"):
        tenon.load_gguf(write(tmp_path / "f.gguf", {"w": block}, kind=kind))


def test_shards_are_mapped_through_their_index(tmp_path, normal):
    arrays = {"a": normal(2, 3), "b": normal(5)}
    for name, array in arrays.items():
        tenon.save_safetensors(tmp_path / f"{name}.safetensors", {name: array}, {name: "note"})

    def mapped(places, metadata=None):
        (tmp_path / "index.json").write_text(json.dumps({"weight_map": places}))
        return tenon.map_safetensors(tmp_path / "index.json", metadata)

    metadata = {}
    found = mapped({name: f"{name}.safetensors" for name in arrays}, metadata)
    assert metadata == {"a": "note", "b": "note"}
    for name, array in arrays.items():
        assert_array_equal(found[name], array)
    for places, message in [
        ({"a": "b.safetensors"}, "'a' is not in its shard"),
        ({"a": "c.safetensors"}, "c.safetensors"),
        ({"a": "../a.safetensors"}, "beside the index"),
        ([], "weight_map"),
    ]:
        with pytest.raises(tenon.FileError, match=message):
            mapped(places)
