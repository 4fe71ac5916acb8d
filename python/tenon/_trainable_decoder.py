"""Fine-tuning a language model: its own weights stay as they are, and an adapter is trained."""

from typing import Literal

from tenon import _native
from tenon._array import NDArray
from tenon._creation import Generator
from tenon._decoder import DecoderInfo, Weights, inspect_decoder
from tenon._dtypes import DTypeLike
from tenon._files import encode_path
from tenon._lora import Lora, load_lora, native_adapter
from tenon._types import ArrayLike, Path


class TrainableDecoder:
    """What `load_trainable_decoder` gives. Its results are recorded for `grad`.

    A position sees only those before it, so shorter texts of a batch are padded at the end.
    """

    def __init__(self, decoder: _native.TrainableDecoder, adapter: Lora) -> None:
        self._decoder = decoder
        self._adapter = adapter
        self.info = DecoderInfo(*decoder.info())

    @property
    def adapter(self) -> Lora:
        return self._adapter

    @property
    def parameters(self) -> dict[str, NDArray]:
        """Those of the adapter."""
        return self._adapter.parameters

    @property
    def generator(self) -> Generator:
        """From which dropout draws. A checkpoint should hold it."""
        generator: Generator = self._decoder.generator(Generator)
        return generator

    def logits(self, tokens: ArrayLike, *, training: bool = False) -> NDArray:
        """The f32 logits [batch, length, vocabulary] after each of the tokens [batch, length].

        training: Whether the adapter's dropout is applied.
        """
        return _native.decoder_logits(self._decoder, tokens, training)

    def loss(
        self,
        tokens: ArrayLike,
        labels: ArrayLike | None = None,
        *,
        reduction: Literal["mean", "sum", "none"] = "mean",
        training: bool = False,
    ) -> NDArray:
        """The cross-entropy of each position's logits with the label of the next position.

        labels: Like the tokens, which serve if they are left out. A label of -100 is ignored.
        reduction: "none" gives [batch, length - 1].
        """
        return _native.decoder_loss(self._decoder, tokens, labels, reduction, training)

    def __repr__(self) -> str:
        return f"<tenon.TrainableDecoder: {self.info.architecture}, with {self._adapter!r}>"


def load_trainable_decoder(
    path: Path,
    adapter: Lora | Path | None = None,
    weights: Weights = "stored",
    *,
    recompute: bool = False,
    seed: int = 0,
) -> TrainableDecoder:
    """Loads what `load_decoder` does, to train an adapter on it.

    adapter: A Lora, whose arrays it shares, or the folder of one. If it is left out, a new one with
        the default options. `Lora(inspect_decoder(path).linear_layers, ...)` makes any other.
    recompute: Keeps less of the forward pass for `grad`, which computes it again.
    seed: Of the adapter's dropout.
    """
    if adapter is None:
        adapter = Lora(inspect_decoder(path).linear_layers)
    elif not isinstance(adapter, Lora):
        adapter = load_lora(adapter)
    options = (native_adapter(adapter), weights, recompute, seed)
    return TrainableDecoder(_native.load_trainable_decoder(encode_path(path), *options), adapter)


def save_merged_decoder(
    path: Path,
    adapter: Lora | Path,
    folder: Path,
    *,
    dtype: DTypeLike | None = None,
    shard_bytes: int = 2**31,
    weights: Weights = "stored",
) -> None:
    """Adds the adapter to the weights of the decoder at `path`, and saves a checkpoint.

    folder: It must be new or empty, and appears whole.
    dtype: "f32", "bf16" or "f16". Without it floats keep their dtype, and blocks become f32.
    shard_bytes: Of each file of weights. So much is held in memory at a time.
    weights: Those that the adapter was trained on. They are rounded so before it is added.
    """
    files = (encode_path(path), native_adapter(adapter), encode_path(folder))
    _native.save_merged_decoder(*files, dtype, shard_bytes, weights)
