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
    kind: Literal["image", "text", "signal"] = "image"
    outputs: tuple[str, ...] = ("logits",)
    exporter: Literal["torchscript", "dynamo"] = "torchscript"
    published: str | None = None
    """A Hugging Face repository whose onnx/model.onnx is used instead of an export."""
    shape: tuple[int, ...] = (3, IMAGE_SIZE, IMAGE_SIZE)
    """Of one image or signal."""
    loader: str = "AutoModel"
    """The class of transformers that loads it."""
    in_headline: bool = True
    """Whether the comparison takes it by default."""

    def inputs(self, batch: int = 1, length: int = 128, seed: int = 0) -> Arrays:
        """Returns images or signals [batch, *shape], or tokens and their masks [batch, length]."""
        random = np.random.default_rng(seed)
        if self.kind == "signal":
            return {"x": 0.5 * random.standard_normal((batch, *self.shape), np.float32)}
        if self.kind == "text":
            return _tokens(random, batch, length)
        return _images(random, batch, self.shape[-1])


def _images(random: np.random.Generator, batch: int, size: int) -> Arrays:
    # Noise at several scales: white noise alone averages out, and all images would score alike.
    images = np.zeros((batch, 3, size, size), np.float32)
    for cells in (1, 4, size // 8, size):
        noise = random.standard_normal((batch, 3, cells, cells), np.float32)
        images += 0.5 * noise.repeat(size // cells, 2).repeat(size // cells, 3)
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


_STATES = ("last_hidden_state",)
_DETECTIONS = ("logits", "pred_boxes")
_SCENE = (3, 320, 320)
_CLIP = (3, 16, 112, 112)

_TRAINED = (
    Model("resnet50", "timm", "resnet50.a1_in1k"),
    Model(
        "bert-base",
        "transformers",
        "google-bert/bert-base-uncased",
        kind="text",
        outputs=(*_STATES, "pooler_output"),
    ),
    Model(
        "vit-base",
        "transformers",
        "google/vit-base-patch16-224",
        loader="AutoModelForImageClassification",
    ),
)

MODELS = {
    model.name: model
    for model in (
        Model("vgg16", "torchvision", "vgg16"),
        Model("resnet18", "torchvision", "resnet18"),
        Model("resnext50", "torchvision", "resnext50_32x4d"),
        Model("regnet-y", "torchvision", "regnet_y_800mf"),
        Model("densenet121", "torchvision", "densenet121"),
        Model("squeezenet", "torchvision", "squeezenet1_1"),
        Model("mobilenet-v2", "torchvision", "mobilenet_v2"),
        Model("mobilenet-v3", "torchvision", "mobilenet_v3_large"),
        Model("efficientnet-b0", "torchvision", "efficientnet_b0"),
        Model("shufflenet-v2", "torchvision", "shufflenet_v2_x1_0"),
        Model("convnext-tiny", "torchvision", "convnext_tiny"),
        *_TRAINED,
        Model("swin-tiny", "torchvision", "swin_t"),
        Model("dinov2-small", "transformers", "facebook/dinov2-small", outputs=_STATES),
        Model(
            "ssdlite",
            "torchvision",
            "ssdlite320_mobilenet_v3_large",
            outputs=_DETECTIONS,
            shape=_SCENE,
        ),
        Model(
            "retinanet", "torchvision", "retinanet_resnet50_fpn", outputs=_DETECTIONS, shape=_SCENE
        ),
        Model(
            "detr",
            "transformers",
            "facebook/detr-resnet-50",
            outputs=_DETECTIONS,
            shape=_SCENE,
            loader="AutoModelForObjectDetection",
        ),
        Model("unet", "local", "unet"),
        Model("deeplab-v3", "torchvision", "deeplabv3_mobilenet_v3_large", shape=_SCENE),
        Model(
            "wav2vec2",
            "transformers",
            "facebook/wav2vec2-base-960h",
            kind="signal",
            shape=(3 * 16000,),
            loader="AutoModelForCTC",
        ),
        Model(
            "whisper-encoder",
            "transformers",
            "openai/whisper-tiny",
            kind="signal",
            outputs=_STATES,
            shape=(80, 3000),
        ),
        Model("hifigan", "local", "hifigan", kind="signal", outputs=("sound",), shape=(64, 80)),
        Model(
            "minilm",
            "transformers",
            "sentence-transformers/all-MiniLM-L6-v2",
            kind="text",
            outputs=_STATES,
            published="Xenova/all-MiniLM-L6-v2",
        ),
        Model("small-convs", "local", "small-convs", in_headline=False),
        Model("r3d-18", "torchvision", "r3d_18", kind="signal", shape=_CLIP, in_headline=False),
        *(
            replace(model, name=f"{model.name}-dynamo", exporter="dynamo", in_headline=False)
            for model in _TRAINED
        ),
    )
}
