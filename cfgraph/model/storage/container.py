"""A checksummed file of JSON values and arrays, which runs no code when it is opened.

Layout: the magic bytes; the format version (4 bytes), the header's length (8) and its SHA-256
(32), little-endian; the header as JSON; then the blocks, each padded to 64 bytes. The header
holds the tree of values, and each block's type, shape and CRC-32, padding included.
"""

import hashlib
import json
import math
import mmap
import os
import struct
import zlib
from collections.abc import Mapping
from typing import Any, BinaryIO

import numpy as np
from scipy import sparse

from cfgraph.base.arrays import Array, slices
from cfgraph.base.threads import parallel
from cfgraph.data.formats.sources import MODEL_MAGIC

VERSION = 4
_FRONT = struct.Struct(f"<{len(MODEL_MAGIC)}sIQ32s")
_ALIGNMENT = 64  # bytes: a cache line, so that a mapped array suits vector instructions
_CHECKED_AT_ONCE = 2**25  # bytes for each checksum, so that threads share a large array
_MAPPED_FROM = 2**25  # bytes; a smaller file is read in a few milliseconds
_KINDS = "biufcUSMm"  # never "O", which would hold pointers


class Damaged(Exception):
    """The message completes the sentence "The file ..."."""


def write_tree(tree: Any, file: BinaryIO) -> None:
    arrays: list[Array] = []
    encoded = _encode(tree, arrays)
    blocks = [
        {
            "type": array.dtype.str,
            "shape": array.shape,
            "crc": _compute_checksums(_bytes(array), pad=True),
        }
        for array in arrays
    ]
    header = json.dumps({"tree": encoded, "blocks": blocks}, separators=(",", ":")).encode()
    header += b" " * (-(_FRONT.size + len(header)) % _ALIGNMENT)
    file.write(_FRONT.pack(MODEL_MAGIC, VERSION, len(header), hashlib.sha256(header).digest()))
    file.write(header)
    for array in arrays:
        file.write(_bytes(array))
        file.write(_padding(array.nbytes))


def _bytes(array: Array) -> Any:
    return np.ascontiguousarray(array).reshape(-1).view(np.uint8).data


def _padding(size: int) -> bytes:
    return bytes(-size % _ALIGNMENT)


def _compute_checksums(data: Any, pad: bool = False) -> list[int]:
    sums = list(
        parallel(lambda span: zlib.crc32(data[span]), list(slices(len(data), _CHECKED_AT_ONCE)))
    )
    if sums and pad:
        sums[-1] = zlib.crc32(_padding(len(data)), sums[-1])
    return sums


def _encode(value: Any, arrays: list[Array]) -> Any:
    """Every JSON object is a tag, so that no key of a plugin's can be mistaken for one."""
    if isinstance(value, np.ndarray) and value.dtype.kind in _KINDS:
        arrays.append(value)
        return {"array": len(arrays) - 1}
    if sparse.issparse(value):
        rows = value.tocsr()
        parts = [rows.data, rows.indices, rows.indptr, list(rows.shape)]
        return {"sparse": [*_encode(parts, arrays), value.format, sparse.isspmatrix(value)]}
    if isinstance(value, Mapping):
        return {
            "map": [[_encode(key, arrays), _encode(item, arrays)] for key, item in value.items()]
        }
    if isinstance(value, tuple):
        return {"tuple": _encode(list(value), arrays)}
    if isinstance(value, list):
        return [_encode(item, arrays) for item in value]
    if isinstance(value, np.generic):
        value = value.item()
    if value is None or isinstance(value, str | int | float):
        return value
    raise TypeError(f"a {type(value).__name__} cannot be saved")


def read_tree(file: BinaryIO, may_map: bool = True) -> tuple[int, Any]:
    """The format version, and the tree."""
    data = _read_contents(file, may_map)
    if bytes(data[: len(MODEL_MAGIC)]) != MODEL_MAGIC:
        raise Damaged("is not a cfgraph model")
    if len(data) < _FRONT.size:
        raise Damaged("is truncated")
    _, version, length, digest = _FRONT.unpack(data[: _FRONT.size])
    if not 1 <= version <= VERSION:
        raise Damaged(
            f"has the format version {version}, and this cfgraph reads 1 to {VERSION}: "
            "it is damaged, or newer and needs an upgrade of cfgraph"
        )
    start = _FRONT.size + length
    if len(data) < start:
        raise Damaged("is truncated")
    if hashlib.sha256(data[_FRONT.size : start]).digest() != digest:
        raise Damaged("is damaged: its header fails its checksum")
    header = json.loads(bytes(data[_FRONT.size : start]))
    return version, _decode(header["tree"], _read_blocks(header["blocks"], data[start:]))


def _read_contents(file: BinaryIO, may_map: bool) -> memoryview:
    """Large files are mapped, copy-on-write. Windows could not replace a mapped file."""
    try:
        mapped = may_map and os.name != "nt" and os.fstat(file.fileno()).st_size >= _MAPPED_FROM
        if mapped and file.tell() == 0:
            return memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY))
    except (OSError, AttributeError):
        pass
    return np.frombuffer(file.read(), np.uint8).copy().data


def _read_blocks(described: list[dict[str, Any]], data: memoryview) -> list[Array]:
    types = [np.dtype(block["type"]) for block in described]
    if any(kind.kind not in _KINDS for kind in types):
        raise Damaged("is damaged: it holds an array of an unknown type")
    sizes = [
        kind.itemsize * math.prod(b["shape"]) for kind, b in zip(types, described, strict=True)
    ]
    padded = [size + -size % _ALIGNMENT for size in sizes]
    if sum(padded) != len(data):
        raise Damaged("is truncated" if sum(padded) > len(data) else "is damaged: it is too long")
    arrays = []
    start = 0
    for block, kind, size, room in zip(described, types, sizes, padded, strict=True):
        if _compute_checksums(data[start : start + room]) != block["crc"]:
            raise Damaged("is damaged: a block fails its checksum")
        arrays.append(np.frombuffer(data[start : start + size], kind).reshape(block["shape"]))
        start += room
    return arrays


def _decode(node: Any, arrays: list[Array]) -> Any:
    if isinstance(node, list):
        return [_decode(item, arrays) for item in node]
    if not isinstance(node, dict):
        return node
    ((tag, content),) = node.items()
    if tag == "array":
        return arrays[content]
    readers = {"map": dict, "tuple": tuple, "sparse": lambda parts: _read_sparse(*parts)}
    return readers[tag](_decode(content, arrays))  # type: ignore[operator]


def _read_sparse(
    values: Array, indices: Array, indptr: Array, shape: list[int], layout: str, is_spmatrix: bool
) -> Any:
    """Checked in full, because the compiled loops trust their indices."""
    sound: Any = len(shape) == 2 and values.ndim == indices.ndim == indptr.ndim == 1
    sound = sound and indices.dtype == indptr.dtype and indices.dtype in (np.int32, np.int64)
    sound = (
        sound and len(indptr) == shape[0] + 1 and indptr[0] == 0 and (np.diff(indptr) >= 0).all()
    )
    sound = sound and indptr[-1] == len(indices) == len(values)
    if not sound or (len(indices) and not 0 <= indices.min() <= indices.max() < shape[1]):
        raise Damaged("is damaged: a sparse matrix is inconsistent")
    matrix = (sparse.csr_matrix if is_spmatrix else sparse.csr_array)(
        tuple(shape), dtype=values.dtype
    )
    matrix.data = values
    matrix.indices = indices
    matrix.indptr = indptr
    return matrix.asformat(layout)
