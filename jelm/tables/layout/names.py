"""Column names: tidying a header, and finding a name that is spelled a little differently."""

import difflib
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence

from jelm.tables.types import Request, TableError, listed, log, quoted

_INVISIBLE = re.compile("[\u200b\ufeff]")


def tidy(text: str) -> str:
    """`text` without stray spaces, and with each accent in its one standard form."""
    if text.isascii():
        return text.strip()
    return unicodedata.normalize("NFC", _INVISIBLE.sub("", text)).replace("\xa0", " ").strip()


def folded(name: str) -> str:
    """What is left of a name when letter case, spacing and underscores do not count."""
    return " ".join(tidy(name).casefold().replace("_", " ").split())


def unnamed(position: int) -> str:
    return f"column{position + 1}"


def column_names(header: Iterable[str]) -> list[str]:
    """A distinct name for each cell of a header."""
    names = [" ".join(tidy(cell).split()) or unnamed(i) for i, cell in enumerate(header)]
    taken = set(names)
    uses: dict[str, int] = defaultdict(int)
    for position, name in enumerate(names):
        uses[name] += 1
        if uses[name] > 1:
            while (renamed := f"{name}.{uses[name]}") in taken:
                uses[name] += 1
            taken.add(renamed)
            names[position] = renamed
            log.warning(f"column {position + 1} repeats a name, and is called {quoted(renamed)}")
    return names


def holds_all(header: Iterable[str], names: Iterable[str]) -> bool:
    return {folded(name) for name in names} <= {folded(cell) for cell in header}


def find_column(name: str, columns: Sequence[str]) -> str:
    """The column that `name` means. An exact match wins; otherwise case and spacing are free."""
    return find_columns([name], columns)[name]


def find_columns(names: Iterable[str], columns: Sequence[str]) -> dict[str, str]:
    """The column that each of `names` means."""
    alike: dict[str, list[str]] = defaultdict(list)
    for column in columns:
        alike[folded(column)].append(column)
    found, absent = {}, []
    for name in names:
        matches = alike.get(folded(name), [])
        if name in matches:
            found[name] = name
        elif len(matches) == 1:
            found[name] = matches[0]
        elif matches:
            raise TableError(f"{quoted(name)} could mean any of the columns {listed(matches)}")
        else:
            absent.append(name)
    if absent:
        unclaimed = set(columns) - set(found.values())
        raise TableError(_absence(absent, columns, unclaimed))
    return found


def _absence(absent: Sequence[str], columns: Sequence[str], unclaimed: Iterable[str]) -> str:
    problem = f"there is no column {quoted(absent[0])}"
    if len(absent) > 1:
        problem += f" (nor {listed(absent[1:])})"
    if len(columns) == 1:
        return f"{problem}. The only one is {listed(columns)}; if that is several, pass --delimiter"
    spelling = {folded(column): column for column in sorted(unclaimed)}
    if nearest := difflib.get_close_matches(folded(absent[0]), spelling):
        return f"{problem}. Did you mean {' or '.join(quoted(spelling[n]) for n in nearest)}?"
    return f"{problem}. The columns are {listed(columns)}"


def kept_columns(request: Request, columns: Sequence[str]) -> list[str]:
    """The distinct columns that `request` asks to keep, in its order."""
    return list(dict.fromkeys(find_columns(request.keep, columns).values()))
