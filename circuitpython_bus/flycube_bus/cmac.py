"""AES-CMAC (RFC 4493) on aesio, which offers only the bare block modes."""

import aesio

_BLOCK = 16
_MAX_MESSAGE = 256
_ZEROS = bytes(_BLOCK)


def _doubled(block: "bytes | bytearray") -> bytearray:
    result = bytearray(_BLOCK)
    for i in range(_BLOCK):
        carry = block[i + 1] >> 7 if i < _BLOCK - 1 else 0
        result[i] = (block[i] << 1 | carry) & 0xFF
    if block[0] & 0x80:
        result[-1] ^= 0x87
    return result


class Cmac:
    def __init__(self, key: bytes) -> None:
        self._key = key
        self._aes = aesio.AES(key, aesio.MODE_CBC, _ZEROS)
        self._plain = memoryview(bytearray(_MAX_MESSAGE))
        self._cipher = memoryview(bytearray(_MAX_MESSAGE))
        seed = bytearray(_BLOCK)
        self._aes.encrypt_into(_ZEROS, seed)
        self._whole_key = _doubled(seed)
        self._padded_key = _doubled(self._whole_key)

    def digest(self, message: memoryview) -> memoryview:
        """The 16-byte code of at most 256 bytes. It is valid until the next call."""
        size = len(message)
        plain = self._plain
        last = (size - 1) // _BLOCK * _BLOCK if size else 0
        end = last + _BLOCK
        plain[last:end] = _ZEROS
        plain[:size] = message
        subkey = self._whole_key
        if size < end:
            plain[size] = 0x80
            subkey = self._padded_key
        for i in range(_BLOCK):
            plain[last + i] ^= subkey[i]
        # Rekeying is the only way to put the chaining value back to zero.
        self._aes.rekey(self._key, _ZEROS)
        self._aes.encrypt_into(plain[:end], self._cipher[:end])
        return self._cipher[last:end]
