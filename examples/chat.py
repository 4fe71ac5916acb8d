"""A chat in the terminal, with a checkpoint's own tokenizer and template.

pip install . huggingface_hub jinja2 tokenizers
python examples/chat.py HuggingFaceTB/SmolLM2-135M-Instruct --weights q8

Ctrl-C stops an answer, and Ctrl-D ends the chat.
"""

import argparse
import json
import os
import sys
from datetime import datetime
from pathlib import Path
from typing import Any

import tenon
from huggingface_hub import snapshot_download
from jinja2.sandbox import ImmutableSandboxedEnvironment
from tokenizers import Tokenizer
from tokenizers.decoders import DecodeStream

Message = dict[str, str]


class Template:
    """Turns a conversation into the tokens after which the model answers."""

    def __init__(self, folder: Path) -> None:
        self.tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
        settings = json.loads((folder / "tokenizer_config.json").read_bytes())
        own_file = folder / "chat_template.jinja"
        source = own_file.read_text("utf-8") if own_file.exists() else settings.get("chat_template")
        if isinstance(source, list):
            source = next(each["template"] for each in source if each["name"] == "default")
        if not source:
            raise ValueError(
                f"{folder} has no chat template; choose a model that was tuned to chat"
            )
        jinja = ImmutableSandboxedEnvironment(
            trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
        )
        self._template = jinja.from_string(source)
        self._names: dict[str, Any] = {"strftime_now": datetime.now().strftime}
        for name, token in settings.items():
            if name.endswith("_token"):
                self._names[name] = token["content"] if isinstance(token, dict) else token

    def tokens(self, messages: list[Message]) -> list[int]:
        text = self._template.render(messages=messages, add_generation_prompt=True, **self._names)
        return list(self.tokenizer.encode(text, add_special_tokens=False).ids)


def answer(
    sequence: tenon.Sequence, template: Template, messages: list[Message], **options: Any
) -> str:
    """Prints the answer as it comes. Only the part of the conversation that is new is fed."""
    prompt = template.tokens(messages)
    known = len(os.path.commonprefix([sequence.tokens, prompt[:-1]]))
    sequence.truncate(known)
    pieces = DecodeStream(skip_special_tokens=True)
    text = ""
    try:
        for token in sequence.generate(prompt[known:], prompt_lookup=True, **options):
            piece = pieces.step(template.tokenizer, token) or ""
            text += piece
            print(piece, end="", flush=True)
    except KeyboardInterrupt:
        print(" [stopped]", end="")
    print()
    return text


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("model", help="a checkpoint's folder, or its name on Hugging Face")
    parser.add_argument("--gguf", type=Path, help="takes the weights from this file instead")
    parser.add_argument("--weights", choices=("stored", "q8", "q4"), default="stored")
    parser.add_argument("--threads", type=int)
    parser.add_argument("--temperature", type=float, default=0.3)
    parser.add_argument("--max-tokens", type=int, default=512)
    options = parser.parse_args()

    folder = Path(options.model)
    if not folder.is_dir():
        needed = ["*.json", "*.jinja", *([] if options.gguf else ["model*.safetensors"])]
        folder = Path(
            snapshot_download(options.model, allow_patterns=needed, ignore_patterns="*/*")
        )
    template = Template(folder)
    sequence = tenon.load_decoder(options.gguf or folder, options.weights, options.threads).start()
    choices = {"temperature": options.temperature, "top_p": 0.9, "max_tokens": options.max_tokens}
    messages: list[Message] = []
    while True:
        question = {"role": "user", "content": input("> ")}
        try:
            text = answer(sequence, template, [*messages, question], **choices)
        except tenon.InvalidArgument as error:  # Such as a conversation that has grown too long.
            print(f"{error}\nThe conversation starts again.", file=sys.stderr)
            messages = []
        else:
            messages += [question, {"role": "assistant", "content": text}]


if __name__ == "__main__":
    try:
        main()
    except (EOFError, KeyboardInterrupt):
        print()
    except (tenon.Error, OSError, ValueError) as error:
        sys.exit(str(error))
