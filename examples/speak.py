"""Turns phonemes into a WAV file with a Piper voice.

    hf download rhasspy/piper-voices --local-dir voices --include 'en/en_US/ljspeech/medium/*'
    espeak-ng -q --ipa -v en "Hello there" |
        python examples/speak.py voices/en/en_US/ljspeech/medium/*.onnx hello.wav

The voice's settings lie beside it, with ".json" added to its name. They name the voice of
espeak-ng whose phonemes it has learnt.
"""

import argparse
import json
import sys
import unicodedata
import wave
from pathlib import Path

import numpy as np
import tenon


def ids_of(phonemes: str, known: dict[str, list[int]]) -> list[int]:
    """Piper wants a start and an end, and a blank after the start and after each phoneme."""
    symbols = unicodedata.normalize("NFD", " ".join(phonemes.split()))
    if not symbols:
        raise ValueError("there are no phonemes")
    if unknown := sorted(set(symbols) - set(known)):
        raise ValueError(f"the voice has no phoneme {', '.join(map(repr, unknown))}")
    return [each for symbol in f"^{symbols}" for each in known[symbol] + known["_"]] + known["$"]


def speak(options: argparse.Namespace) -> None:
    settings = json.loads(Path(f"{options.voice}.json").read_bytes())
    phonemes = sys.stdin.read() if options.phonemes is None else options.phonemes
    ids = ids_of(phonemes, settings["phoneme_id_map"])
    usual = settings["inference"]
    inputs: dict[str, tenon.ArrayLike] = {
        "input": [ids],
        "input_lengths": [len(ids)],
        "scales": [usual["noise_scale"], usual["length_scale"], usual["noise_w"]],
    }
    if settings["num_speakers"] > 1:
        inputs["sid"] = [options.speaker]
    (sound,) = tenon.load(options.voice, seed=options.seed).run(inputs).values()

    with options.output.open("wb") as stream, wave.open(stream, "wb") as file:
        file.setnchannels(1)
        file.setsampwidth(2)
        file.setframerate(settings["audio"]["sample_rate"])
        file.writeframes((np.clip(sound, -1, 1) * 32767).astype("<i2").tobytes())


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("voice", type=Path, help="a Piper voice's .onnx file")
    parser.add_argument("output", type=Path, help="the WAV file to write")
    parser.add_argument("--phonemes", help="in IPA; by default from the standard input")
    parser.add_argument("--speaker", type=int, default=0, help="for a voice that has several")
    parser.add_argument("--seed", type=int, help="makes the same sound each time")
    try:
        speak(parser.parse_args())
    except (OSError, ValueError, tenon.Error) as error:
        sys.exit(f"speak.py: {error}")


if __name__ == "__main__":
    main()
