"""LoRA on every linear layer of SmolLM2-135M but its head, beside PEFT."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np

from .workload import Model, Workload, read_in_pytorch, read_in_tenon

Weights = Literal["stored", "q8", "q4"]


def round_as_tenon(model: Any, weights: Weights) -> None:
    """Gives a model in transformers the values that Tenon holds with this choice of weights."""
    import tenon
    import torch

    for parameter in model.parameters():
        if weights == "stored" or parameter.ndim != 2 or parameter.shape[1] % 32:
            continue
        kind: Any = "q8_0" if weights == "q8" else "q4_z"
        if weights == "q4" and parameter is model.lm_head.weight:
            kind = "q8_0" if parameter.shape[1] % 256 else "q6_k"
        blocks = tenon.quantize_blocks(parameter.detach().numpy(), kind)
        values = tenon.block_gather(np.arange(len(parameter)), blocks, kind)
        parameter.data = torch.tensor(values.numpy())


@dataclass(frozen=True)
class SmolLm2Lora(Workload):
    """PEFT always has f32 weights, with the values that Tenon's have."""

    weights: Weights
    rank: int = 16
    length: int = 256

    pytorch_modules = ("peft", "transformers.models.llama.modeling_llama")

    def write(self, folder: Path) -> None:
        import peft
        import torch
        from safetensors.torch import save_file

        from benchmarks.decoders.files import smollm2

        model = smollm2()
        model.save_pretrained(folder / "base")
        if self.weights != "stored":
            round_as_tenon(model, self.weights)
            model.save_pretrained(folder / "rounded")
        torch.manual_seed(0)
        tokens = torch.randint(model.config.vocab_size, (1, self.length))
        save_file({"tokens": tokens}, folder / "data")
        config = peft.LoraConfig(r=self.rank, lora_alpha=2 * self.rank, target_modules="all-linear")
        model = peft.get_peft_model(model, config)
        # As after some steps, since with B at zero A has no gradient to compare.
        for name, parameter in model.named_parameters():
            if "lora_B" in name:
                parameter.data.normal_(0, 1e-3)
        model.save_pretrained(folder / "adapter")

    def in_tenon(self, folder: Path) -> Model:
        import tenon

        decoder = tenon.load_trainable_decoder(folder / "base", folder / "adapter", self.weights)
        return Model(decoder.loss, decoder.parameters, (read_in_tenon(folder / "data")["tokens"],))

    def in_pytorch(self, folder: Path, setting: str) -> Model:
        import peft
        import transformers

        path = folder / ("base" if self.weights == "stored" else "rounded")
        base = transformers.LlamaForCausalLM.from_pretrained(path)
        model = peft.PeftModel.from_pretrained(base, folder / "adapter", is_trainable=True).train()
        return Model(
            lambda tokens: model(tokens, labels=tokens, use_cache=False).loss,
            {
                name.replace(".default.", "."): parameter
                for name, parameter in base.named_parameters()
                if parameter.requires_grad
            },
            (read_in_pytorch(folder / "data")["tokens"],),
        )


WORKLOADS = {"lora": SmolLm2Lora("stored"), "lora-q4": SmolLm2Lora("q4")}
