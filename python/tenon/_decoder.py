"""Language models that take and give token ids."""

from __future__ import annotations

from collections import abc
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

import numpy as np

from tenon import _native
from tenon._cancel import CancelToken, cancel_scope
from tenon._dtypes import DTypeLike
from tenon._errors import InvalidArgument
from tenon._exchange import result_to_numpy
from tenon._files import encode_path
from tenon._lora import LinearLayer, Lora, native_adapter
from tenon._types import ArrayLike, NumPyArray, Path

Weights: TypeAlias = Literal["stored", "q8", "q4"]
StopReason: TypeAlias = Literal["end_token", "max_tokens", "context_full"]
STOP_REASONS: tuple[StopReason | None, ...] = (None, "end_token", "max_tokens", "context_full")


@dataclass(frozen=True)
class DecoderInfo:
    """A decoder's sizes."""

    architecture: str
    layers: int
    width: int
    feed_forward_width: int
    heads: int
    key_heads: int
    head_size: int
    vocabulary: int
    context: int
    """The most tokens that a sequence may hold."""
    end_tokens: list[int]
    parameters: int
    weight_bytes: dict[str, int]
    """As they are held, by format or dtype."""
    cache_bytes_per_token: int

    @property
    def linear_layers(self) -> list[LinearLayer]:
        """Those that an adapter can be put on, as transformers names them, also for a GGUF file."""
        widths = (self.width, self.feed_forward_width)
        heads = (self.heads, self.key_heads, self.head_size)
        layers = _native.decoder_layers(self.layers, *widths, *heads, self.vocabulary)
        return [LinearLayer(*fields) for fields in layers]


def token_list(tokens: ArrayLike) -> list[int]:
    try:
        array = np.atleast_1d(np.asarray(tokens))
    except ValueError as error:
        raise InvalidArgument(f"tokens must be one integer or a list of them: {error}") from None
    if array.ndim > 1 or (array.size > 0 and array.dtype.kind not in "iu"):
        raise InvalidArgument(
            f"tokens must be one integer or a list of them, not {array.dtype}{list(array.shape)}"
        )
    return list(array.tolist())


class Generation(abc.Iterator[int]):
    """A stream of new tokens, which does not include the end token.

    Between them its sequence holds the prompt and all tokens so far but the latest. Once it has
    ended the sequence holds them all, if they fit.
    """

    def __init__(self, stream: _native.Generation, cancel: CancelToken | None) -> None:
        self._stream = stream
        self._cancel = cancel

    def __next__(self) -> int:
        if self._cancel is None:
            token = self._stream.next()
        else:
            with cancel_scope(self._cancel):
                token = self._stream.next()
        if token is None:
            raise StopIteration
        return token

    @property
    def stop_reason(self) -> StopReason | None:
        """Why it has ended; None until then."""
        return STOP_REASONS[self._stream.stop_reason()]

    @property
    def end_token(self) -> int | None:
        """The one at which it ended, if it did so at one."""
        return self._stream.end_token()


class Sequence:
    """The tokens that a decoder has been fed, and their cache. `Decoder.start` gives one.

    A call that raises one of Tenon's errors leaves it as it was. KeyboardInterrupt may come before
    or after a call's work, as `tokens` then shows. One thread at a time may use it.
    """

    def __init__(self, decoder: Decoder, sequence: _native.Sequence) -> None:
        self._decoder = decoder
        self._sequence = sequence

    def feed(self, tokens: ArrayLike, all_logits: bool = False) -> NumPyArray:
        """Appends tokens, and gives the f32 logits [vocabulary] for the next.

        With `all_logits` it gives those after each token, as [len(tokens), vocabulary].
        """
        return self._decoder.feed([self], [tokens], all_logits)[0]

    def generate(
        self,
        prompt: ArrayLike,
        max_tokens: int | None = None,
        *,
        temperature: float = 0,
        top_k: int = 0,
        top_p: float = 1,
        seed: int | None = None,
        end_tokens: ArrayLike | None = None,
        prompt_lookup: bool = False,
        cancel: CancelToken | None = None,
    ) -> Generation:
        """The tokens that follow once the prompt has been appended, each as it is asked for.

        temperature, top_k, top_p: As for `sample`. With a temperature of 0 the likeliest token is
            taken, whatever the other two are.
        seed: Without one, each generation has another.
        end_tokens: In place of the model's.
        prompt_lookup: Guesses that the text goes on as it did where its last tokens came before,
            and checks several guesses in one step. The tokens are the same with it and without.
        cancel: Once it is cancelled, asking for a token raises Cancelled.
        """
        ends = None if end_tokens is None else token_list(end_tokens)
        options = (max_tokens, temperature, top_k, top_p, seed, ends, prompt_lookup)
        return Generation(_native.generate(self._sequence, token_list(prompt), *options), cancel)

    def truncate(self, length: int) -> None:
        """Keeps the first `length` tokens."""
        _native.truncate(self._sequence, length)

    def fork(self) -> Sequence:
        """A sequence with a copy of the tokens and of the cache."""
        return Sequence(self._decoder, self._sequence.fork())

    @property
    def tokens(self) -> list[int]:
        return self._sequence.tokens()

    @property
    def cache_bytes(self) -> int:
        return self._sequence.cache_bytes()

    def __len__(self) -> int:
        return self._sequence.length()

    def __copy__(self) -> Sequence:
        return self.fork()

    def __deepcopy__(self, memo: object) -> Sequence:
        return self.fork()

    def __repr__(self) -> str:
        return f"<tenon.Sequence of {len(self)} tokens>"


class Decoder:
    """What `load_decoder` gives. It is safe from many threads at once, which share its weights."""

    def __init__(self, decoder: _native.Decoder) -> None:
        self._decoder = decoder
        self.info = DecoderInfo(*decoder.info())

    def start(self) -> Sequence:
        """An empty sequence."""
        return Sequence(self, self._decoder.start())

    def feed(
        self,
        sequences: abc.Iterable[Sequence],
        tokens: abc.Iterable[ArrayLike],
        all_logits: bool = False,
    ) -> list[NumPyArray]:
        """As `Sequence.feed` on each with its own tokens, but the weights are read once for all."""
        handles = [getattr(each, "_sequence", each) for each in sequences]
        results = _native.feed(self._decoder, handles, list(map(token_list, tokens)), all_logits)
        return list(map(result_to_numpy, results))

    def generate(
        self, prompt: ArrayLike, max_tokens: int | None = None, **options: Any
    ) -> Generation:
        """As `Sequence.generate`, on a new sequence."""
        return self.start().generate(prompt, max_tokens, **options)

    def __repr__(self) -> str:
        return f"<tenon.Decoder: {self.info.architecture}, {self.info.parameters:,} parameters>"


def load_decoder(
    path: Path,
    weights: Weights = "stored",
    threads: int | None = None,
    *,
    cache: DTypeLike = "f16",
    adapter: Lora | Path | None = None,
) -> Decoder:
    """Loads a GGUF file, or a checkpoint's folder with config.json and safetensors files.

    weights: "q8" and "q4" round those that are stored as floats to 8.5 and 4.5 bits.
    threads: If it is left out, the calling thread's setting holds.
    cache: "f16" or "f32".
    adapter: A Lora, or the folder of one. Its present values are applied beside the weights.
    """
    options = (weights, threads, cache, native_adapter(adapter))
    return Decoder(_native.load_decoder(encode_path(path), *options))


def inspect_decoder(
    path: Path, weights: Weights = "stored", *, cache: DTypeLike = "f16"
) -> DecoderInfo:
    """Makes the checks of `load_decoder` and describes the decoder, but reads no weights."""
    return DecoderInfo(*_native.inspect_decoder(encode_path(path), weights, None, cache, None))
