"""Pretrained language models that PyTorch exports and Tenon loads for training."""

import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from .workload import Model, Workload, read_in_pytorch, read_in_tenon


@dataclass(frozen=True)
class ImportedDecoder(Workload):
    """All its weights are trained. Dropout is off, so that the gradients can be compared."""

    repository: str
    batch: int
    length: int

    pytorch_modules = ("transformers.models.gpt2.modeling_gpt2",)

    def _pretrained(self) -> Any:
        import torch
        import transformers

        load = transformers.AutoModelForCausalLM.from_pretrained
        return load(self.repository, dtype=torch.float32, use_cache=False).eval()

    def write(self, folder: Path) -> None:
        import torch
        from safetensors.numpy import save_file

        model = self._pretrained()
        size = (self.batch, self.length + 1)
        text = np.random.default_rng(0).integers(model.config.vocab_size, size=size)
        tokens = text[:, :-1].copy()
        save_file({"tokens": tokens, "labels": text[:, 1:].flatten()}, folder / "data")
        whole = model.forward
        model.forward = lambda x: whole(x, attention_mask=torch.ones_like(x)).logits
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            # Folding would store the head apart from the table of embeddings that it shares.
            torch.onnx.export(
                model,
                (torch.from_numpy(tokens),),
                folder / "model.onnx",
                input_names=["tokens"],
                output_names=["logits"],
                dynamo=False,
                do_constant_folding=False,
            )

    def in_tenon(self, folder: Path) -> Model:
        import tenon

        model, data = tenon.load_trainable(folder / "model.onnx"), read_in_tenon(folder / "data")

        def loss(tokens: Any, labels: Any) -> Any:
            logits = model.forward({"tokens": tokens})["logits"]
            return tenon.cross_entropy(tenon.flatten(logits, 0, 1), labels)

        return Model(loss, model.parameters, (data["tokens"], data["labels"]))

    def in_pytorch(self, folder: Path, setting: str) -> Model:
        from torch.nn import functional

        model, data = self._pretrained(), read_in_pytorch(folder / "data")

        def loss(tokens: Any, labels: Any) -> Any:
            return functional.cross_entropy(model(tokens).logits.flatten(0, 1), labels)

        return Model(loss, dict(model.named_parameters()), (data["tokens"], data["labels"]))


WORKLOADS = {"distilgpt2": ImportedDecoder("distilbert/distilgpt2", batch=2, length=64)}
