"""Published files, and what ONNX Runtime's tools make of models, against ONNX Runtime."""

import functools
import itertools
import subprocess
import sys
import wave
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
import scipy.signal
import tenon
import transformers
from huggingface_hub import hf_hub_download
from test_real_weights import FOLDER

from benchmarks.models import files
from benchmarks.models.changing import distance
from benchmarks.models.workloads import WORKLOADS

PHONEMES = "ðə kwˈɪk bɹˈaʊn fˈɒks dʒˈʌmps ˌəʊvə ðə lˈeɪzi dˈɒɡ."  # noqa: RUF001
GENERATOR = "/decoder/decoder/generator/"


def session_of(runtime, file):
    options = runtime.SessionOptions()
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    return runtime.InferenceSession(file, options)


@functools.cache
def first_outputs(runtime, name):
    workload = WORKLOADS[name]
    run = functools.partial(session_of(runtime, workload.file(FOLDER)).run, None)
    with tenon.Profiler() as profiler:
        outputs = list(itertools.islice(workload.drive(run, np.random.default_rng(1)), 8))
    slow = [call for call in profiler.calls() if call.backend == "reference"]
    assert not [str(call) for call in slow if call.elements > 4096]
    return outputs


@pytest.mark.parametrize("name", [name for name in WORKLOADS if "kokoro" not in name])
def test_outputs_match_onnx_runtime(name):
    ours, theirs = (first_outputs(runtime, name) for runtime in (tenon, onnxruntime))
    apart = max(map(distance, ours, theirs))
    if not WORKLOADS[name].is_quantized:
        assert apart <= 1e-3
    elif name == "lstm-dynamic" or name.endswith("f16"):
        assert apart <= 1e-2
    else:
        # One value that rounds the other way changes all that follows. So two runtimes differ by
        # as much as each does from the model in f32, and neither may be further from that.
        exact = first_outputs(tenon, name.partition("-")[0])
        our_error, their_error = (np.mean([*map(distance, y, exact)]) for y in (ours, theirs))
        assert our_error <= 1.25 * their_error
        assert np.mean([*map(distance, ours, theirs)]) <= 1.25 * their_error


@pytest.fixture(scope="module")
def utterance():
    ids = [0, 81, 83, 16, 53, 65, 156, 102, 53, 16, 48, 156, 69, 158, 53, 61, 4, 0]
    style = 0.03 * np.random.default_rng(0).standard_normal((1, 256), np.float32)
    return {"input_ids": np.array([ids]), "style": style, "speed": np.ones(1, np.float32)}


def inner_values(model, names, inputs):
    shown = onnx.ModelProto()
    shown.CopyFrom(model)
    shown.graph.output.extend(map(onnx.helper.make_empty_tensor_value_info, names))
    return session_of(onnxruntime, shown.SerializeToString()).run(None, inputs)


def given(model, names):
    """A session that takes these inner values as inputs."""
    for node in model.graph.node:
        node.output[:] = [f"{name} unused" if name in names else name for name in node.output]
    model.graph.input.extend(map(onnx.helper.make_empty_tensor_value_info, names))
    return tenon.InferenceSession(model.SerializeToString())


def test_kokoro(utterance):
    """It sums its pitch into sines and takes their spectra, which magnifies rounding errors.

    So it is compared up to those spectra, and from them on.
    """
    path = WORKLOADS["kokoro"].file(FOLDER)
    model = onnx.load(path)
    names = [f"{GENERATOR}STFT_output_0", f"{GENERATOR}Where_1_output_0"]
    sound, spectra, phases = inner_values(model, names, utterance)
    own_sound, own_spectra = tenon.InferenceSession(path).run(["waveform", names[0]], utterance)
    assert distance(own_spectra, spectra) <= 1e-2
    assert own_sound.shape == sound.shape and np.isfinite(own_sound).all()
    (result,) = given(model, names).run(None, utterance | {names[0]: spectra, names[1]: phases})
    assert distance(result, sound) <= 1e-4


def test_kokoro_in_int8(utterance):
    """Rounding may change a sound's length, so the lengths are given, and the pitch is compared."""
    path = WORKLOADS["kokoro-int8"].file(FOLDER)
    model = onnx.load(path)
    (rounding,) = (node for node in model.graph.node if node.op_type == "Round")
    inner = [*rounding.input, "/encoder/F0_proj/Conv_output_0", f"{GENERATOR}LeakyRelu_output_0"]
    sound, lengths, *rest = inner_values(model, inner, utterance)
    assert distance(tenon.InferenceSession(path).run(inner[:1], utterance)[0], lengths) <= 0.05
    own_sound, *own_rest = given(model, inner[:1]).run(
        ["waveform", *inner[1:]], utterance | {inner[0]: lengths}
    )
    assert max(map(distance, own_rest, rest)) <= 0.15
    assert own_sound.shape == sound.shape and np.isfinite(own_sound).all()


def spoken(path, *options):
    hf_hub_download(files.PIPER[0], f"{files.PIPER[1]}.json")
    example = Path(__file__).parents[2] / "examples/speak.py"
    command = [sys.executable, example, hf_hub_download(*files.PIPER), path, *options]
    subprocess.run(command, input=PHONEMES.encode(), check=True)
    with wave.open(str(path)) as file:
        return np.frombuffer(file.readframes(file.getnframes()), "<i2"), file.getframerate()


def transcript(runtime, features, prompt, end):
    encoder, decoder = (
        session_of(runtime, files.whisper(part)(FOLDER)) for part in ("encoder", "decoder")
    )
    names = [value.name for value in encoder.get_outputs()]
    heard = dict(zip(names, encoder.run(None, {"input_features": features}), strict=True))
    past = {name.replace("heard", "past"): rows[:, :, :0] for name, rows in heard.items()}
    tokens, done = list(prompt), 0
    while tokens[-1] != end and len(tokens) < 40:
        positions = np.arange(done, len(tokens))[None]
        inputs = {"input_ids": np.array([tokens[done:]]), "position_ids": positions}
        logits, *present = decoder.run(None, inputs | past | heard)
        past, done = dict(zip(past, present, strict=True)), len(tokens)
        tokens.append(int(logits[0, -1].argmax()))
    return tokens


def test_whisper_hears_what_piper_says(tmp_path):
    sound, rate = spoken(tmp_path / "fox.wav", "--seed", "1")
    assert np.array_equal(spoken(tmp_path / "again.wav", "--seed", "1")[0], sound)
    assert not np.array_equal(spoken(tmp_path / "other.wav")[0], sound)

    processor = transformers.WhisperProcessor.from_pretrained(files.WHISPER)
    samples = scipy.signal.resample_poly(sound / 32768, 16000, rate)
    features = processor(samples, sampling_rate=16000, return_tensors="np").input_features
    marks = ["startoftranscript", "en", "transcribe", "notimestamps", "endoftext"]
    *prompt, end = processor.tokenizer.convert_tokens_to_ids([f"<|{mark}|>" for mark in marks])
    tokens = transcript(tenon, features, prompt, end)
    assert tokens == transcript(onnxruntime, features, prompt, end)
    assert "the quick brown fox jumps over the lazy dog" in processor.decode(tokens).lower()
