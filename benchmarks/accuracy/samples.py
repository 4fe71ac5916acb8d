"""Real inputs: scikit-image's photos, and English sentences."""

from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download
from skimage.data import data_dir
from skimage.io import imread
from tokenizers import Tokenizer

from benchmarks.models.zoo import IMAGE_SIZE, Arrays, Model

PHOTOS = (
    "astronaut.png",
    "chelsea.png",
    "coffee.png",
    "rocket.jpg",
    "motorcycle_left.png",
    "hubble_deep_field.jpg",
)
SENTENCES = (
    "The ferry was cancelled because of the storm, so we stayed another night on the island.",
    "How do I reset my password?",
    "Preheat the oven, then roast the peppers until their skins blister and turn black.",
    "Interest rates rose by half a point in March, and house prices fell soon after.",
    "A dog is catching a ball in the park.",
    "The patient reported a mild headache but no fever.",
    "She scored twice in the second half, which took her team to the final.",
    "This function returns a null pointer if the file cannot be opened.",
    "Light from the nearest star takes more than four years to reach us.",
    "I would not buy this again: the handle broke after a week.",
    "The court ruled that the contract had never been valid.",
    "Could you book a table for four at eight o'clock?",
    "Most of the old town was rebuilt in stone after the fire of 1728.",
    "Two children are building a snowman.",
    "The orchestra opened with a slow, quiet piece for strings.",
    "Bees tell each other where flowers are by dancing.",
)


def _crop(photo: str, side: int) -> Arrays:
    """The left or the right of a photo, halved in size if it is large enough."""
    pixels = imread(Path(data_dir, photo))[..., :3] / 255
    factor = 2 if min(pixels.shape[:2]) >= 2 * IMAGE_SIZE else 1
    size = factor * IMAGE_SIZE
    top, left = (pixels.shape[0] - size) // 2, (pixels.shape[1] - size) * (1 + 2 * side) // 4
    square = pixels[top : top + size, left : left + size]
    square = square.reshape(IMAGE_SIZE, factor, IMAGE_SIZE, factor, 3).mean((1, 3))
    normalised = (square - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    return {"x": np.ascontiguousarray(normalised.transpose(2, 0, 1)[None], np.float32)}


def samples_for(model: Model) -> tuple[list[Arrays], list[Arrays]]:
    """Returns samples to calibrate on, and others to measure on."""
    if model.kind == "image":
        return [_crop(photo, 0) for photo in PHOTOS], [_crop(photo, 1) for photo in PHOTOS]
    tokenizer = Tokenizer.from_file(hf_hub_download(model.source, "tokenizer.json"))
    tokenizer.no_padding()
    samples = [
        {
            "input_ids": np.array([encoded.ids]),
            "attention_mask": np.array([encoded.attention_mask]),
            "token_type_ids": np.array([encoded.type_ids]),
        }
        for encoded in map(tokenizer.encode, SENTENCES)
    ]
    return samples[::2], samples[1::2]
