"""A file as its difference from an earlier one: a zstd frame with the earlier file as its dictionary."""

import zstandard

from vendsight.core.errors import BundleError

_LEVEL = 12


def make_patch(target: bytes, base: bytes) -> bytes:
    window = min(max((len(base) + len(target)).bit_length(), 20), 30)  # it must reach back over the whole base
    tables = {"window_log": window, "hash_log": min(window, 25), "chain_log": min(window, 25)}
    parameters = zstandard.ZstdCompressionParameters.from_level(_LEVEL, **tables)
    return zstandard.ZstdCompressor(dict_data=_dictionary(base), compression_params=parameters).compress(target)


def apply_patch(patch: bytes, base: bytes, max_bytes: int) -> bytes:
    try:
        reader = zstandard.ZstdDecompressor(_dictionary(base), max_window_size=1 << 30).stream_reader(patch)
        return reader.read(max_bytes + 1)
    except zstandard.ZstdError as error:
        raise BundleError(f"the download is damaged ({error})") from None


def _dictionary(base: bytes) -> zstandard.ZstdCompressionDict | None:
    return zstandard.ZstdCompressionDict(base, zstandard.DICT_TYPE_RAWCONTENT) if base else None
