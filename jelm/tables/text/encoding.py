"""Any text file as UTF-8 whose lines end in a line feed."""

import codecs

from charset_normalizer import from_bytes

from jelm.tables.types import TableError, log, quoted

# Of the encodings that fit a file, the lowest rank wins. The library's own first choice would
# read UTF-8 that is rich in symbols, such as € and °C, as cp1252 or UTF-16.
_RANKS = dict.fromkeys(["ascii", "utf_8", "utf_16", "utf_32"], 0)
_RANKS |= {"cp1252": 1, "utf_16_le": 2, "utf_16_be": 2}
_MOST_NOISE = 2.0  # a table of symbols can score over 1; UTF-16 read byte by byte scores near 4
_SAMPLE_BYTES = 2**16


def to_utf8(data: bytes, encoding: str | None) -> bytes:
    data = _recode(data, encoding) if encoding else _detect_and_recode(data)
    data = data.removeprefix(codecs.BOM_UTF8).rstrip(b"\0").removesuffix(b"\x1a")
    if b"\r" in data:
        # Windows programs that translate line ends twice write \r\r\n.
        data = data.replace(b"\r\r\n", b"\n").replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    if (nul := data.find(b"\0")) >= 0:
        line = data.count(b"\n", 0, nul) + 1
        log.warning(
            f"left out NUL bytes, the first in line {line}. Unless they only pad its cells, the "
            "file is damaged or needs --encoding"
        )
        return data.replace(b"\0", b"")
    return data


def _detect_and_recode(data: bytes) -> bytes:
    sample = data[:_SAMPLE_BYTES] if data.isascii() else data  # the library decodes all it gets
    matches = from_bytes(sample, cp_isolation=list(_RANKS), threshold=_MOST_NOISE)
    if not matches:
        raise TableError(
            "this is not a table in CSV, TSV, text, Excel, Parquet or ARFF format, or else its "
            "text needs --encoding"
        )
    encoding = min((match.encoding for match in matches), key=_RANKS.__getitem__)
    if _RANKS[encoding]:
        log.warning(
            f"the file is not UTF-8, so it is read as {encoding} (--encoding names another)"
        )
    return data if encoding in ("ascii", "utf_8") else _recode(data, encoding)


def _recode(data: bytes, encoding: str) -> bytes:
    try:
        return data.decode(encoding).encode()
    except LookupError:
        raise TableError(f"--encoding {quoted(encoding)} is not a known encoding") from None
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise TableError(f"line {line} is not valid {encoding}: correct --encoding") from None
