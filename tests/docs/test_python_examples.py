"""Runs each page's Python examples in order, in a folder of its own."""

import numpy as np
import onnx.parser
import pytest
import tenon
from pages import PAGES, examples

HEAD = '<ir_version: 8, opset_import: ["" : 17]>'
CONVOLUTIONS = f"""{HEAD}
net (float[batch, 3, 8, 8] x) => (float[batch, 3, 4, 4] y)
<float[3, 3, 3, 3] w = {{{", ".join(str(i / 81) for i in range(81))}}}> {{
  ["/conv1/Conv"] hidden = Conv(x, w)
  ["/layer4/Conv"] y = Conv(hidden, w)
}}"""
TWO_INPUTS = f"""{HEAD}
net (float[batch, 3] x, int64[batch] shift) => (float[batch, 3] z, int64[batch] twice) {{
  z = Relu(x)
  twice = Add(shift, shift)
}}"""

LINEAR = f"""{HEAD}
net (float[batch, 2] x) => (float[batch, 2] y) <float[2, 2] w = {{1, 2, 3, 4}}> {{
  ["/fc/MatMul"] y = MatMul(x, w)
}}"""
DECODER = f"""{HEAD}
net (int64[1, new] input_ids, float[1, 3, old, 64] past) => (float[1, new, 64] logits, present)
<int64[2] axes = {{1, 3}}, int64[4] shape = {{1, 3, 1, 64}}> {{
  numbers = Cast<to = 1>(input_ids)
  column = Unsqueeze(numbers, axes)
  rows = Expand(column, shape)
  present = Concat<axis = 2>(past, rows)
  logits = ReduceMax<axes = [1], keepdims = 0>(rows)
}}"""


def set_up(page):
    """Writes the files, and gives the variables, that a page's examples take for granted."""
    model = onnx.parser.parse_model(TWO_INPUTS if page.name == "python.md" else CONVOLUTIONS)
    for name in ("model.onnx", "resnet50-int8.onnx"):
        onnx.save(model, name)
    onnx.save(onnx.parser.parse_model(DECODER), "decoder.onnx")
    onnx.save(onnx.parser.parse_model(LINEAR), "linear.onnx")
    if page.name in ("decoders.md", "lora.md"):
        transformers = pytest.importorskip("transformers")
        sizes = {"hidden_size": 64, "intermediate_size": 64, "num_hidden_layers": 1}
        config = transformers.LlamaConfig(vocab_size=100, num_attention_heads=2, **sizes)
        transformers.LlamaForCausalLM(config).save_pretrained("checkpoint")
    if page.name == "python.md":
        return {}
    image = np.random.default_rng(1).standard_normal((1, 3, 8, 8), np.float32)
    inputs = {"x": image}
    names = {"tenon": tenon, "model": tenon.load("model.onnx")}
    return names | {"image": image, "inputs": inputs, "samples": [inputs]}


@pytest.mark.parametrize(
    "page", [page for page in PAGES if examples(page, "python")], ids=lambda page: page.name
)
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    variables = set_up(page)
    for block in examples(page, "python"):
        exec(compile("\n" * (block.line - 1) + block.code, page, "exec"), variables)
