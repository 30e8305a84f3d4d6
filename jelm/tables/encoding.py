"""Any text file as UTF-8 whose lines end in a line feed."""

import codecs

from jelm.tables.types import TableError, log, quoted

# UTF-32's little-endian mark begins with UTF-16's, so it is tried first.
_BYTE_ORDER_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    codecs.BOM_UTF8: "utf-8",
}
_CONTROL_BYTES = bytes([*range(1, 9), *range(14, 26)])
_HEAD_BYTES = 4096
_BLOCK_BYTES = 2**16


def to_utf8(data: bytes, encoding: str | None) -> bytes:
    """Decode by the hint, then by the byte-order mark, then as UTF-8, then as cp1252."""
    if encoding := encoding or _evident_encoding(data[:_HEAD_BYTES]):
        data = _recode(data, encoding)
    else:
        _refuse_binary(data[:_HEAD_BYTES])
        if not _is_utf8(data):
            data = _recode(data, "cp1252")
            log.warning("the file is not UTF-8, so it is read as cp1252 (--encoding names another)")
    data = data.removeprefix(codecs.BOM_UTF8).replace(b"\0", b"").removesuffix(b"\x1a")
    if b"\r" in data:
        # Windows programs that translate line ends twice write \r\r\n.
        data = data.replace(b"\r\r\n", b"\n").replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    return data


def _evident_encoding(head: bytes) -> str | None:
    for mark, encoding in _BYTE_ORDER_MARKS.items():
        if head.startswith(mark):
            return encoding
    # In UTF-16 without a mark, every other byte of Latin text is zero.
    even, odd = head[::2].count(0), head[1::2].count(0)
    if max(even, odd) > len(head) / 4 and min(even, odd) < len(head) / 100:
        return "utf-16-le" if odd > even else "utf-16-be"
    return None


def _refuse_binary(head: bytes) -> None:
    if len(head) - len(head.translate(None, _CONTROL_BYTES)) > len(head) / 100:
        raise TableError("this is not a table in CSV, TSV, text, Excel, Parquet or ARFF format")


def _is_utf8(data: bytes) -> bool:
    if data.isascii():
        return True
    decoder = codecs.getincrementaldecoder("utf-8")()
    try:
        for start in range(0, len(data), _BLOCK_BYTES):
            end = start + _BLOCK_BYTES
            decoder.decode(data[start:end], final=end >= len(data))
    except UnicodeDecodeError:
        return False
    return True


def _recode(data: bytes, encoding: str) -> bytes:
    try:
        return data.decode(encoding).encode()
    except LookupError:
        raise TableError(f"--encoding {quoted(encoding)} is not a known encoding") from None
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise TableError(
            f"line {line} is not valid {encoding}: name the file's encoding with --encoding"
        ) from None
