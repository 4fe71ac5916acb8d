"""SmolLM2-135M-Instruct, from its published checkpoint and from a GGUF file."""

import subprocess
import sys
from pathlib import Path

import peft
import pytest
import tenon
import torch
import transformers
from numpy.testing import assert_allclose

from benchmarks.decoders import files

QUESTION = "What is the capital of France?"


@pytest.fixture(scope="module")
def folder():
    return files.smollm2_folder()


@pytest.fixture(scope="module")
def model():
    return files.smollm2()


@pytest.fixture(scope="module")
def tokenizer(folder):
    return transformers.AutoTokenizer.from_pretrained(folder)


@pytest.fixture(scope="module")
def prompt(tokenizer):
    messages = [{"role": "user", "content": QUESTION}]
    return tokenizer.apply_chat_template(messages, add_generation_prompt=True)["input_ids"]


@pytest.fixture(scope="module")
def gguf_file(model, tmp_path_factory):
    path = tmp_path_factory.mktemp("gguf") / "smollm2.gguf"
    files.write_gguf(model, path, files.rounded_to("Q8_0"))
    return path


def test_logits_are_those_of_transformers(folder, model, prompt):
    with torch.no_grad():
        expected = model(torch.tensor([prompt])).logits[0]
    sequence = tenon.load_decoder(folder, cache="f32").start()
    assert_allclose(sequence.feed(prompt, all_logits=True), expected, rtol=0, atol=1e-3)


@pytest.mark.parametrize("weights", ["stored", "q8", "q4", "gguf"])
def test_it_answers(weights, folder, gguf_file, tokenizer, prompt):
    decoder = tenon.load_decoder(*([gguf_file] if weights == "gguf" else [folder, weights]))
    answer = list(decoder.generate(prompt, max_tokens=40, temperature=0))
    assert "Paris" in tokenizer.decode(answer)
    assert list(decoder.generate(prompt, 40, prompt_lookup=True)) == answer


def test_the_chat_example_holds_a_conversation(folder):
    example = Path(__file__).parents[2] / "examples/chat.py"
    command = [sys.executable, example, folder, "--temperature", "0", "--max-tokens", "40"]
    typed = f"{QUESTION}\nWhat is the capital of Italy?\n"
    result = subprocess.run(command, input=typed, capture_output=True, text=True, check=True)
    _, first, second, _ = result.stdout.split("> ")
    assert "Paris" in first and "Rome" in second


def test_an_adapter_teaches_it_an_answer_that_peft_gives_too(folder, tokenizer, prompt, tmp_path):
    answer = [*tokenizer.encode("Ask a map, not me."), tokenizer.eos_token_id]
    tokens, labels = tenon.array([prompt + answer]), tenon.array([[-100] * len(prompt) + answer])
    trained = tenon.load_trainable_decoder(folder, weights="q8")
    optimizer = tenon.AdamW(trained.parameters, 1e-3)
    for _ in range(15):
        optimizer.step(tenon.grad(trained.loss(tokens, labels), trained.parameters))
    trained.adapter.save(tmp_path / "adapter")
    tenon.save_merged_decoder(folder, trained.adapter, tmp_path / "merged")
    for decoder in (
        tenon.load_decoder(folder, "q8", adapter=tmp_path / "adapter"),
        tenon.load_decoder(tmp_path / "merged"),
    ):
        assert list(decoder.generate(prompt, 20)) == answer[:-1]

    model = peft.PeftModel.from_pretrained(files.smollm2(), tmp_path / "adapter", is_trainable=True)
    text = torch.tensor([prompt + answer])
    result = model(text, labels=text)
    assert result.logits[0, len(prompt) - 1 : -1].argmax(-1).tolist() == answer
    result.loss.backward()
    exact = tenon.load_trainable_decoder(folder, trained.adapter)
    for name, gradient in tenon.grad(exact.loss(tokens), exact.parameters).items():
        theirs = model.base_model.model.get_parameter(name.replace(".weight", ".default.weight"))
        assert (torch.tensor(gradient.numpy()) - theirs.grad).norm() < 1e-4 * theirs.grad.norm()
