"""A user's own delta codec, behind the checks that ours make on what a peer sends."""

from collections.abc import Sequence
from typing import cast

from flycube_payload.aggregate import Pieces, Vector, zeros_view
from flycube_payload.codecs import DeltaCodec
from flycube_payload.codecs.wire import MAX_NORM, DecodingFailure, check_norm
from flycube_payload.compute import Work
from flycube_payload.errors import InputError
from flycube_payload.own_code import find_function, trust
from flycube_payload.settings.exchange import CodecSettings

_MEMBERS = ("encode", "decode", "encoding_work", "decoding_work", "adding_work")


class OwnCodec:
    def __init__(self, settings: CodecSettings, tensor_sizes: Sequence[int]) -> None:
        self._name = name = settings.name
        trust(name)  # To fly a mission is to run its code.
        make = find_function("codec.name", name)
        try:
            made = make(tensor_sizes, **settings.options)
        except Exception as error:
            raise InputError(
                f"codec.name: calling {name}(tensor_sizes, **options) failed: {error!r}."
            ) from error
        if missing := [member for member in _MEMBERS if not hasattr(made, member)]:
            raise InputError(
                f"codec.name: {name} must return a DeltaCodec, and its "
                f"{type(made).__name__} lacks {', '.join(missing)}."
            )
        self._codec = codec = cast(DeltaCodec, made)
        self._size = sum(tensor_sizes)
        self.encoding_work, self.adding_work = codec.encoding_work, codec.adding_work
        self.decoding_work = codec.decoding_work + codec.decoding_work + Work(flops=2 * self._size)

    def encode(self, delta: Vector) -> bytes:
        # What is left of `delta` becomes the residual, so the codec must not change it.
        read_only = delta.view()
        read_only.flags.writeable = False
        return self._codec.encode(read_only)

    def decode(self, data: bytes | memoryview, max_norm: float = MAX_NORM) -> Pieces:
        """Decodes twice, so that a bad delta is refused before any of it is added."""
        try:
            check_norm(self._fitting(self._codec.decode(data, max_norm)), max_norm)
        except DecodingFailure:
            raise
        except Exception as error:
            raise DecodingFailure(f"{self._name} failed to decode it: {error!r}") from error
        return self._codec.decode(data, max_norm)

    def _fitting(self, pieces: Pieces) -> Pieces:
        model = zeros_view(self._size)
        for place, values in pieces:
            if model[place].shape != values.shape:
                raise DecodingFailure(f"{self._name} decodes it to a piece of the wrong length")
            yield place, values
