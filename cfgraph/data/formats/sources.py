"""From a path, a stream or an archive to plain bytes, and from bytes to UTF-8."""

import bz2
import codecs
import gzip
import io
import lzma
import os
import re
import sys
import zipfile
import zlib
from contextlib import suppress
from itertools import filterfalse, islice
from typing import Any

import pyarrow as pa

from cfgraph.base.errors import CfgraphError, listed, printable, quoted
from cfgraph.base.memory import GIB, LIMIT_VARIABLE, memory_limit
from cfgraph.base.spelling import either, option

MODEL_MAGIC = b"\x89cfgraph"
MAX_BYTES = 16 * GIB
MAX_LINE = 16 * 2**20
MAX_COLUMNS = 200_000
_CHUNK = 2 * MAX_LINE
_TELLING_LINES = 500  # enough to know a code page; a damaged line after them is named
_OPENERS: dict[bytes, tuple[str, Any]] = {
    b"\x1f\x8b": ("gzip", gzip.open),
    **{b"BZh%d1AY&SY" % level: ("bzip2", bz2.open) for level in range(1, 10)},
    b"\xfd7zXZ\x00": ("xz", lzma.open),
}
_DAMAGE = (OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile, RuntimeError)
# What Windows, spreadsheets and older shop systems write. Rarer ones win by chance on short text.
_CODE_PAGES = (
    *("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"),
    *("cp874", "cp1250", "cp1251", "cp1252", "cp1253", "cp1254", "cp1255", "cp1256", "cp1257"),
    *("cp850", "mac-roman", "iso8859-2", "koi8-r"),
    *("cp932", "euc_jis_2004", "cp949", "gb18030", "big5hkscs"),
)


def source_name(source: Any) -> str:
    if hasattr(source, "read"):
        return "the stream"
    return "standard input" if str(source) == "-" else printable(source)


def read_bytes(source: Any, member: str | None, prefer: list[str], facts: dict[str, Any]) -> bytes:
    """The content, out of any compression. The first of `prefer` that can picks a zip's file."""
    name = source_name(source)
    try:
        if hasattr(source, "read") or str(source) == "-":
            data = _drain(source if hasattr(source, "read") else sys.stdin.buffer, name)
        else:
            with open(os.path.expanduser(source), "rb") as file:
                data = _drain(file, name)
    except OSError as error:
        raise CfgraphError(f"Cannot read {name}: {error.strerror}. Check the path.") from error
    try:
        for _ in range(3):  # a zip may hold gzipped files
            if (unpacked := _unpack(data, name, member, prefer, facts)) is None:
                break
            data = unpacked
    except CfgraphError:
        raise
    except (*_DAMAGE, ValueError) as error:
        raise CfgraphError(
            f"{name} is a damaged or cut-off archive ({printable(error)}). Export it again."
        ) from error
    if data.startswith(MODEL_MAGIC):
        raise CfgraphError(f"{name} is a saved model, but a data file is needed here.")
    return data


def arrow_reader(data: bytes, start: int = 0) -> pa.BufferReader:
    """Small files are copied into Arrow's own memory.

    Arrow's threads let go of their input a moment after a read returns. If that input belongs to
    Python and a short command is exiting by then, the process aborts.
    """
    buffer = pa.py_buffer(data)[start:]
    if len(buffer) < MAX_LINE:
        (copy := pa.BufferOutputStream()).write(buffer)
        buffer = copy.getvalue()
    return pa.BufferReader(buffer)


def size_limit() -> float:
    return min(MAX_BYTES, memory_limit() / 4)


def too_large(name: str) -> CfgraphError:
    remedy = either(
        python="Split it into files, and give those to the command line, which can use a cluster.",
        command="Split it into files and use --scheduler.",
    )
    return CfgraphError(
        f"{name} holds more than {size_limit() / GIB:.2f} GiB when decompressed, the limit here "
        f"(a quarter of memory or of {LIMIT_VARIABLE}, at most 16 GiB). {remedy}"
    )


def long_line(name: str) -> CfgraphError:
    return CfgraphError(
        f"{name} has a line longer than the limit of {MAX_LINE >> 20} MiB. "
        "Check that it is a table with one row per line."
    )


def require_width(count: int, source: str) -> None:
    if count > MAX_COLUMNS:
        raise CfgraphError(
            f"{source} has {count:,} columns, above the limit of {MAX_COLUMNS:,}. "
            "Save it with one row per user and item."
        )


def _drain(file: Any, name: str) -> bytes:
    if isinstance(file, io.BufferedReader) and file.seekable():
        with suppress(OSError):  # one read into one buffer, where the size is known
            if 0 < os.fstat(file.fileno()).st_size <= size_limit():
                return file.read()
    held = io.BytesIO()
    text = False
    while chunk := file.read(_CHUNK):
        chunk = chunk.encode() if isinstance(chunk, str) else chunk
        if not held.tell():
            text = not chunk.lstrip().startswith((b"PAR1", b"PK", b"[", b"{", *_OPENERS))
        if text and len(chunk) > MAX_LINE and b"\n" not in chunk and b"\r" not in chunk:
            raise long_line(name)
        held.write(chunk)
        if held.tell() > size_limit():
            raise too_large(name)
    return held.getvalue()


def _unpack(
    data: bytes, name: str, member: str | None, prefer: list[str], facts: dict[str, Any]
) -> bytes | None:
    for magic, (label, opener) in _OPENERS.items():
        if data.startswith(magic):
            facts["compression"] = label
            return _drain(opener(io.BytesIO(data)), name)
    if not data.startswith(b"PK\x03\x04"):
        return None
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        names = archive.namelist()
        if "[Content_Types].xml" in names or "mimetype" in names:
            if sum(entry.file_size for entry in archive.infolist()) > size_limit():
                raise too_large(name)
            return None
        facts["compression"], facts["member"] = "zip", _member(names, name, member, prefer)
        with archive.open(facts["member"]) as file:
            return _drain(file, name)


def _member(names: list[str], name: str, wanted: str | None, prefer: list[str]) -> str:
    clutter = re.compile(r"/$|__MACOSX|(^|/)(\.|readme|licen[cs]e)", re.IGNORECASE)
    files = [entry for entry in names if not clutter.search(entry)]
    if wanted is not None:
        chosen = [entry for entry in names if wanted in (entry, os.path.basename(entry))]
    elif len(files) > 1:
        matches = ([f for f in files if re.match(p, os.path.basename(f).lower())] for p in prefer)
        chosen = next(filter(None, matches), [])
    else:
        chosen = files
    if len(chosen) != 1:
        raise CfgraphError(
            f"{name} holds {listed(files) or 'no data'}. Pick one with {option('member')}."
        )
    return chosen[0]


def to_utf8(
    data: bytes, name: str, declared: str | None, usual: str | None = None
) -> tuple[bytes, str]:
    """The text as UTF-8 without a byte-order mark, and the encoding that it had.

    `usual` is the code page of earlier files. A night's few accents would not tell it.
    """
    encoding = declared or _encoding(data, name)
    if usual and not declared and not encoding.startswith("utf") and "utf" not in usual.lower():
        encoding = usual
    try:
        if declared or not (encoding == "utf-8" and data.isascii()):
            data = data.decode(encoding).encode()
    except LookupError:
        raise CfgraphError(f"The encoding {quoted(encoding)} is unknown; try cp1252.") from None
    except UnicodeError as error:
        line = data.count(b"\n", 0, getattr(error, "start", 0)) + 1
        raise CfgraphError(
            f"{name}, line {line}, is not valid {encoding}. "
            f"Name the right one with {option('encoding')}."
        ) from error
    if b"\0" in data:
        raise _not_text(name)
    # Files that were joined with `cat` keep their marks in the middle.
    if codecs.BOM_UTF8[:1] in data:
        data = data.replace(codecs.BOM_UTF8, b"")
    return data.removesuffix(b"\x1a"), encoding


def _encoding(data: bytes, name: str) -> str:
    # A European spreadsheet's CSV may have a few accents in thousands of plain lines. Given them
    # all, chardet takes it for Thai or Cyrillic, so it gets only the lines that are not ASCII.
    telling = islice(filterfalse(bytes.isascii, io.BytesIO(data)), _TELLING_LINES)
    if b"\0" not in data:  # UTF-16 cannot be cut into lines as bytes
        data = b"" if data.isascii() else b"".join(telling)
    if not data:
        return "utf-8"
    import chardet

    encoding = chardet.detect(data, max_bytes=len(data), include_encodings=_CODE_PAGES)["encoding"]
    if encoding is None:
        raise _not_text(name)
    return codecs.lookup(encoding).name


def _not_text(name: str) -> CfgraphError:
    return CfgraphError(
        f"{name} is neither text (it holds binary data) nor an intact cfgraph model. "
        "Use CSV, TSV, JSON Lines, Parquet or xlsx."
    )
