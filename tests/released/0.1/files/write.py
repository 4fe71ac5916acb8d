"""How the release wrote the models, checkpoints and tuning file in this folder."""

import os

import numpy as np
import onnx
import onnx.parser
import tenon

assert tenon.system_info().version == "0.1.0"
os.chdir(os.path.dirname(os.path.abspath(__file__)))
random = np.random.default_rng(1)

model = onnx.parser.parse_model("""
<ir_version: 8, opset_import: ["" : 17], producer_name: "seeded", producer_version: "1">
net (float[batch, 3, 8, 8] x) => (float[batch, 5] y) {
  [first] a = Conv <pads = [1, 1, 1, 1]> (x, w1, b1)
  b = Relu(a)
  [second] c = Conv <pads = [1, 1, 1, 1]> (b, w2)
  d = Add(b, c)
  e = GlobalAveragePool(d)
  f = Flatten(e)
  [head] y = Gemm <transB = 1> (f, w3, b3)
}""")
shapes = {"w1": (8, 3, 3, 3), "b1": (8,), "w2": (8, 8, 3, 3), "w3": (5, 8), "b3": (5,)}
for name, shape in shapes.items():
    weight = random.standard_normal(shape, np.float32) / 5
    model.graph.initializer.append(onnx.numpy_helper.from_array(weight, name))
onnx.save(model, "f32.onnx")

sample = {"x": random.standard_normal((4, 3, 8, 8), np.float32)}
tenon.save_safetensors("sample.safetensors", sample)
tenon.save_npy("x.npy", sample["x"])
tenon.quantize("f32.onnx", "int8.onnx", [sample])
for name in ("f32", "int8"):
    tenon.save_npy(f"{name}_y.npy", tenon.load(f"{name}.onnx").run(sample)["y"])

with tenon.Tuner(min_speedup=1):
    tenon.load("f32.onnx").run(sample)
tenon.save_tuning("tuning.json")

for name, kind, options in (("sgd", tenon.Sgd, {"momentum": 0.9}), ("adamw", tenon.AdamW, {})):
    generator, weights = tenon.Generator(5), {"w": tenon.randn((2, 3), 1)}
    optimizer = kind(weights, 0.1, **options)
    for step in range(3):
        if step == 2:
            state = {"seen": tenon.array([True, False, True]), **weights}
            tenon.save_checkpoint(
                f"{name}.safetensors", state, [optimizer], [generator], {"epoch": "2"}
            )
        optimizer.step({"w": tenon.randn((2, 3), generator)})
    tenon.save_npy(f"{name}_next.npy", weights["w"])
