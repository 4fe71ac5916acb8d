"""Low-rank adapters, with the names, first values and files of the PEFT library."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import astuple, dataclass

from tenon import _native
from tenon._array import NDArray
from tenon._creation import Generator
from tenon._errors import InvalidArgument
from tenon._files import encode_path
from tenon._types import ArrayLike, Path


@dataclass(frozen=True)
class LinearLayer:
    """A layer of a model that an adapter can be put on."""

    name: str
    """Of the module in PyTorch, such as "model.layers.0.mlp.up_proj"."""
    in_features: int
    out_features: int
    transposed: bool = False
    """Its weight is stored as [in, out], like that of GPT-2's Conv1D."""
    is_head: bool = False
    """It gives the model's logits, and is adapted only if it is named."""


def fields_of(layers: Iterable[LinearLayer]) -> list[tuple[object, ...]]:
    listed = list(layers) if isinstance(layers, Iterable) else None
    if listed is None or not all(isinstance(layer, LinearLayer) for layer in listed):
        raise InvalidArgument("each layer must be a tenon.LinearLayer, and several a list of them")
    return [astuple(layer) for layer in listed]


class Lora:
    """Adds alpha / rank * x A^T B^T to the results of some linear layers. At first B is zero.

    dropout: Of x on its way into A.
    targets: Names of layers, or their ends after a dot. One string is a regular expression for the
        whole name. If they are left out, or "all-linear", all layers but the head are adapted.
    base_model: Saved with the adapter, for programs that fetch its model.
    """

    def __init__(
        self,
        layers: Iterable[LinearLayer],
        rank: int = 8,
        alpha: float = 8,
        *,
        dropout: float = 0,
        targets: Iterable[str] | str | None = None,
        seed: int = 0,
        base_model: str = "",
    ) -> None:
        if isinstance(targets, str):
            chosen: tuple[object, str] = (None, "" if targets == "all-linear" else targets)
        else:
            chosen = (list(targets) if isinstance(targets, Iterable) else targets, "")
        if targets == "" or chosen[0] == []:
            raise InvalidArgument("Lora: targets is empty; leave it out to adapt all layers")
        options = (rank, alpha, dropout, *chosen, seed, base_model)
        self._lora = _native.lora(fields_of(layers), *options)

    @property
    def parameters(self) -> dict[str, NDArray]:
        """The arrays "LAYER.lora_A.weight" and "LAYER.lora_B.weight", which require gradients."""
        return self._lora.parameters()

    @property
    def layers(self) -> list[str]:
        """The names of the layers that it adapts."""
        return self._lora.layers()

    @property
    def dropout(self) -> float:
        return self._lora.dropout()

    def scale(self, layer: str) -> float:
        """What multiplies an adapted layer's term."""
        return _native.lora_scale(self._lora, layer)

    def require_fit(self, layers: Iterable[LinearLayer]) -> None:
        """Raises unless each layer that it adapts is among these, with the same sizes."""
        _native.lora_require_fit(self._lora, fields_of(layers))

    def apply(
        self, layer: str, x: ArrayLike, y: ArrayLike, generator: Generator | None = None
    ) -> NDArray:
        """y, the layer's result for x, plus the adapter's term if it adapts that layer.

        With a generator x goes through dropout, as it should in training.
        """
        return _native.lora_apply(self._lora, layer, x, y, generator)

    def delta(self, layer: LinearLayer) -> NDArray:
        """What merging adds to an adapted layer's weight: [out, in], unless that is transposed."""
        return _native.lora_delta(self._lora, *fields_of([layer]))

    def save(self, folder: Path) -> None:
        """Writes a folder that PEFT loads. Each file is replaced whole."""
        _native.save_lora(self._lora, encode_path(folder))

    def __repr__(self) -> str:
        size = sum(array.size for array in self.parameters.values())
        return f"<tenon.Lora: {len(self.layers)} layers, {size:,} parameters>"


def as_lora(native: _native.Lora) -> Lora:
    lora = Lora.__new__(Lora)
    lora._lora = native
    return lora


def load_lora(folder: Path) -> Lora:
    """The adapter in a folder that PEFT or `Lora.save` wrote, widened to f32."""
    return as_lora(_native.load_lora(encode_path(folder)))


def native_adapter(adapter: Lora | Path | None) -> _native.Lora | None:
    """For a model that takes an adapter, or the folder of one."""
    if adapter is None:
        return None
    return (adapter if isinstance(adapter, Lora) else load_lora(adapter))._lora
