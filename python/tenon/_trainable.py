"""ONNX models that are trained further."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence

from tenon import _native
from tenon._array import NDArray
from tenon._creation import Generator
from tenon._errors import InvalidArgument
from tenon._files import encode_path
from tenon._lora import LinearLayer, Lora, as_lora, native_adapter
from tenon._model import Source, ValueInfo, encode_source, info_of, named_arrays
from tenon._types import ArrayLike, Backend, Path, Precision


def as_list(patterns: str | Iterable[str]) -> object:
    if isinstance(patterns, str):
        return [patterns]
    return list(patterns) if isinstance(patterns, Iterable) else patterns


class TrainableModel:
    """What `load_trainable` gives: a model whose outputs are recorded for `grad`."""

    def __init__(self, model: _native.TrainableModel) -> None:
        self._model = model
        self.info = info_of(model.info())
        self._inputs = {value.name: value for value in self.info.inputs}

    @property
    def inputs(self) -> list[ValueInfo]:
        return self.info.inputs

    @property
    def outputs(self) -> list[ValueInfo]:
        return self.info.outputs

    @property
    def parameters(self) -> dict[str, NDArray]:
        """What is trained: the floating-point weights that are not frozen, and the adapter's.

        They require gradients, and a write into one changes the model.
        """
        return self._model.parameters()

    @property
    def weights(self) -> dict[str, NDArray]:
        """The floating-point weights, frozen or not. Frozen ones are read into memory for this."""
        return self._model.weights()

    @property
    def statistics(self) -> dict[str, NDArray]:
        """The running means and variances of batch norms."""
        return self._model.statistics()

    @property
    def state(self) -> dict[str, NDArray]:
        """All that may have changed since it was loaded, but for the generator."""
        return self._model.state()

    @property
    def generator(self) -> Generator:
        """From which dropout and other random nodes draw."""
        generator: Generator = self._model.generator(Generator)
        return generator

    def freeze(self, patterns: str | Iterable[str]) -> None:
        """Stops training the weights with these names, in which * and ? are wildcards.

        A frozen weight is packed once, and nothing is saved or computed for its gradient.
        """
        _native.set_frozen(self._model, as_list(patterns), True)

    def unfreeze(self, patterns: str | Iterable[str]) -> None:
        """Trains the weights with these names, in which * and ? are wildcards."""
        _native.set_frozen(self._model, as_list(patterns), False)

    def replace(self, name: str, array: ArrayLike) -> None:
        """Puts a copy of an array in place of a weight, as for a head with other classes."""
        _native.replace_weight(self._model, name, array)

    def forward(
        self, inputs: Mapping[str, ArrayLike], *, training: bool = False
    ) -> dict[str, NDArray]:
        """The outputs, in the graph's order.

        training: Dropout drops, and batch norm uses the batch's statistics and moves its own.
        """
        return _native.forward(self._model, named_arrays("input", inputs, self._inputs), training)

    def with_outputs(self, names: Sequence[str]) -> TrainableModel:
        """The same model, giving these outputs or inner values and computing only those."""
        return TrainableModel(_native.trainable_with_outputs(self._model, names))

    @property
    def linear_layers(self) -> list[LinearLayer]:
        """Its matrix products with a weight, under the names that their modules had in PyTorch."""
        return [LinearLayer(*fields) for fields in self._model.linear_layers()]

    def set_adapter(self, adapter: Lora | Path) -> None:
        """Freezes all weights, and applies an adapter, or that in a folder, beside its layers."""
        native = native_adapter(adapter)
        if native is None:
            raise InvalidArgument("set_adapter needs a tenon.Lora or the folder of one")
        self._model.set_adapter(native)

    @property
    def adapter(self) -> Lora | None:
        native = self._model.adapter()
        return None if native is None else as_lora(native)

    def merge_adapter(self) -> None:
        """Adds the adapter to the weights and drops it, or raises and changes nothing."""
        self._model.merge_adapter()

    def save(self, path: Path, *, external_data: bool = False) -> None:
        """Writes the whole model with its present weights, in one step or not at all.

        The file runs as `forward` does outside training. An adapter becomes nodes of its own.

        external_data: Puts the weights into a second file, as happens anyway from 2 GiB on.
        """
        _native.save_trainable(self._model, encode_path(path), external_data)

    def __repr__(self) -> str:
        inputs, outputs = (
            ", ".join(value.name for value in each) for each in (self.inputs, self.outputs)
        )
        return f"<tenon.TrainableModel ({inputs}) -> ({outputs})>"


def load_trainable(
    source: Source,
    *,
    frozen: str | Iterable[str] = (),
    recompute: bool = False,
    seed: int = 0,
    precision: Precision | None = None,
    threads: int | None = None,
    backend: Backend | None = None,
    winograd: bool | None = None,
    strict: bool | None = None,
    flush_denormals: bool | None = None,
    exact_nan: bool = False,
    max_programs: int = 32,
    compile: bool = True,
    fuse: bool = True,
    data_folder: Path | None = None,
    keep_f32: Sequence[str] = (),
) -> TrainableModel:
    """Loads an ONNX model for training, from a path or from the bytes of such a file.

    frozen: Weights that start frozen, as `TrainableModel.freeze` takes them.
    recompute: Keeps only a few values for `grad`, which computes the others again.
    seed: That of the model's generator.

    The other options are those of `load`.
    """
    settings = dict(locals())
    encoded = encode_source(source)
    options = (
        exact_nan,
        max_programs,
        compile,
        fuse,
        encode_path(data_folder or ""),
        keep_f32,
        True,
    )
    own = (seed, as_list(frozen), recompute)
    return TrainableModel(_native.load_trainable(settings, *options, *own, *encoded))
