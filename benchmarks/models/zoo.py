"""The models, and seeded inputs for them. Nothing here needs PyTorch."""

from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

Arrays = dict[str, NDArray[Any]]

IMAGE_SIZE = 224
VOCABULARY_SIZE = 30522


@dataclass(frozen=True)
class Model:
    """A network, and where its ONNX file comes from."""

    name: str
    library: Literal["torchvision", "timm", "transformers", "local"]
    source: str
    """The network's name in its library. Those of timm and transformers have trained weights."""
    kind: Literal["image", "text"] = "image"
    outputs: tuple[str, ...] = ("logits",)
    exporter: Literal["torchscript", "dynamo"] = "torchscript"
    published: str | None = None
    """A Hugging Face repository whose onnx/model.onnx is used instead of an export."""

    def inputs(self, batch: int = 1, length: int = 128, seed: int = 0) -> Arrays:
        """Returns images [batch, 3, 224, 224], or tokens and their masks [batch, length]."""
        random = np.random.default_rng(seed)
        return _tokens(random, batch, length) if self.kind == "text" else _images(random, batch)


def _images(random: np.random.Generator, batch: int) -> Arrays:
    # Noise at several scales: white noise alone averages out, and all images would score alike.
    images = np.zeros((batch, 3, IMAGE_SIZE, IMAGE_SIZE), np.float32)
    for cells in (1, 4, 28, IMAGE_SIZE):
        noise = random.standard_normal((batch, 3, cells, cells), np.float32)
        images += 0.5 * noise.repeat(IMAGE_SIZE // cells, 2).repeat(IMAGE_SIZE // cells, 3)
    return {"x": images}


def _tokens(random: np.random.Generator, batch: int, length: int) -> Arrays:
    # As in a tokenizer's batch, the first row is full and the others are padded to its length.
    used = random.integers((length + 1) // 2, max(length, 2), (batch, 1))
    used[0] = length
    position = np.arange(length)
    mask = (position < used).astype(np.int64)
    return {
        "input_ids": mask * random.integers(1000, VOCABULARY_SIZE, (batch, length)),
        "attention_mask": mask,
        "token_type_ids": mask * (position >= used // 2),
    }


_TRAINED = (
    Model("resnet50", "timm", "resnet50.a1_in1k"),
    Model(
        "bert-base",
        "transformers",
        "google-bert/bert-base-uncased",
        kind="text",
        outputs=("last_hidden_state", "pooler_output"),
    ),
    Model("vit-base", "transformers", "google/vit-base-patch16-224"),
)

MODELS = {
    model.name: model
    for model in (
        Model("resnet18", "torchvision", "resnet18"),
        Model("vgg16", "torchvision", "vgg16"),
        Model("squeezenet", "torchvision", "squeezenet1_1"),
        Model("mobilenet-v2", "torchvision", "mobilenet_v2"),
        Model("mobilenet-v3", "torchvision", "mobilenet_v3_large"),
        Model("efficientnet-b0", "torchvision", "efficientnet_b0"),
        Model("densenet121", "torchvision", "densenet121"),
        Model("shufflenet-v2", "torchvision", "shufflenet_v2_x1_0"),
        Model("convnext-tiny", "torchvision", "convnext_tiny"),
        Model("unet", "local", "unet"),
        Model("small-convs", "local", "small-convs"),
        *_TRAINED,
        Model(
            "minilm",
            "transformers",
            "sentence-transformers/all-MiniLM-L6-v2",
            kind="text",
            outputs=("last_hidden_state",),
            published="Xenova/all-MiniLM-L6-v2",
        ),
        *(replace(model, name=f"{model.name}-dynamo", exporter="dynamo") for model in _TRAINED),
    )
}
