"""A Rule ELM as one query. The steps are written in DuckDB's SQL, and sqlglot translates them.

The rules are the rows of a table inside the query. Written as one expression, an ensemble's
thousands would take a database far longer to compile than to run.
"""

import numbers
from collections.abc import Collection, Iterable, Sequence
from typing import Any

import numpy as np
import sqlglot
from sqlglot import exp

from jelm.core.rules.neurons import rule
from jelm.estimators.arrays import Ints
from jelm.estimators.encoding.cycles import PERIODS
from jelm.estimators.encoding.numeric import NumberEncoder, as_flags
from jelm.estimators.encoding.schema import Schema
from jelm.estimators.fitted import Fitted
from jelm.estimators.linear.part import LinearPart
from jelm.export import parts

_MOST_COLUMNS = 2000  # in one SELECT, in SQLite
_MOST_JOINS = 32  # in one SELECT; SQLite allows 63
_MOST_TERMS = 64  # in one sum or call; SQLite allows a depth of 1,000, and 127 arguments
_BRANCHES = 8  # of one CASE that looks up an input
_IN_SQLITE = {"greatest": "MAX", "least": "MIN"}
_GAPS = "||?|-|.|NA|N/A|<NA>|NAN|-NAN|NAT|NONE|NULL|"

_HEADER = """\
-- A Rule ELM, written by jelm. It returns one row for each row of the table, in order.
-- Numbers: numbers, or text such as 1234.5. Booleans: true and false, or 1 and 0.
-- Dates: DATE or TIMESTAMP, or text such as 2024-01-31 or 2024-01-31 09:30:00+01:00.
--   A time without an offset is in UTC.
-- Among those, NULL, NaN, empty text and words such as NA are gaps, which the model fills.
--   Any other value, such as $1,200, 31/01/2024 or infinity, makes the row's results NULL.
-- Labels: spelled as in training, so store a code such as 007 as text. NULL is a gap.
--   A label never seen in training counts as the average one.
-- To return a unique key, put it in place of ROW_NUMBER() OVER (), and select row_id at the end.
"""


def to_sql(
    model: Any, table: str = "input", dialect: str = "sqlite", gaps: Collection[str] = ()
) -> str:
    """The query that predicts for each row of `table`.

    If the model's training file had `gaps`, texts that stood for a missing label, the query reads
    labels as a file's are read: without outer spaces, and with those texts as gaps.
    """
    fitted: Fitted = model._model
    if getattr(fitted.ensemble.network, "activate", None) is not rule:
        raise ValueError(
            f"SQL can hold only a Rule ELM, and this is a {type(model).__name__}: "
            "fit with --method rule-elm"
        )
    if fitted.labels and fitted.stand_ins is not None:
        raise ValueError("SQL can hold only a classifier that was fitted with logistic=True")
    query = _Query(dialect)
    used, rules = _rules(fitted)
    inputs = _encode(query, fitted, used, table, gaps)
    outputs = _sum_rules(query, fitted, rules, inputs)
    results = _classify(query, fitted, outputs) if fitted.labels else _named(outputs)
    return _HEADER + query.finish(results) + "\n"


class _Query:
    """A chain of steps, each of which selects from the one before, and the tables that they use."""

    def __init__(self, dialect: str) -> None:
        known = sorted(each.value for each in sqlglot.Dialects if each.value)
        if dialect not in known:
            raise ValueError(f"there is no SQL dialect {dialect!r}: choose from {', '.join(known)}")
        self.dialect = dialect
        self.steps: list[exp.CTE] = []
        self.last = ""
        self.carried = ["row_id", "readable"]  # the columns that every step hands on

    def step(self, name: str, columns: Sequence[str], rest: str = "", source: str = "") -> None:
        text = f"SELECT {', '.join(columns)} FROM {source or self.last} AS t {rest}"
        self.last = self._add(name, sqlglot.parse_one(text, read="duckdb"))

    def table(self, name: str, columns: Sequence[str], rows: Iterable[Iterable[Any]]) -> str:
        values = exp.Values(
            expressions=[exp.Tuple(expressions=[*map(_literal, row)]) for row in rows],
            alias=exp.TableAlias(this=exp.to_identifier("v")),
        )
        if self.dialect == "sqlite":  # which names the columns of VALUES itself
            columns = [f"column{place} AS {name}" for place, name in enumerate(columns, 1)]
        else:
            values.args["alias"].set("columns", [exp.to_identifier(name) for name in columns])
        return self._add(name, exp.select(*columns).from_(values, copy=False))

    def check_width(self, columns: int) -> None:
        if columns > _MOST_COLUMNS:
            raise ValueError(
                f"the query would need {columns:,} columns in one step, and the limit is "
                f"{_MOST_COLUMNS:,}: fit on fewer columns, or export to ONNX"
            )

    def finish(self, results: Sequence[tuple[str, str]]) -> str:
        self.check_width(len(results))
        columns = (f"CASE WHEN readable = 1 THEN {x} END AS {_name(name)}" for name, x in results)
        text = f"SELECT {', '.join(columns)} FROM {self.last} ORDER BY row_id"
        query = sqlglot.parse_one(text, read="duckdb")
        assert isinstance(query, exp.Select)
        for step in self.steps:
            query.with_(step.alias, step.this, materialized=step.args["materialized"], copy=False)
        # sqlglot's own translation repeats the arguments to allow for NULL, which none here is.
        for call in list(query.find_all(exp.Greatest, exp.Least)):
            name = _IN_SQLITE[call.key] if self.dialect == "sqlite" else call.key
            call.replace(exp.Anonymous(this=name, expressions=[call.this, *call.expressions]))
        try:
            return query.sql(
                self.dialect,
                copy=False,
                pretty=True,
                max_text_width=10**6,
                unsupported_level=sqlglot.ErrorLevel.RAISE,
            )
        except sqlglot.UnsupportedError as error:
            raise ValueError(f"the dialect {self.dialect} cannot hold the query: {error}") from None

    def _add(self, name: str, select: Any) -> str:
        # These two would otherwise copy a step's expressions into every place that uses them.
        materialized = self.dialect in ("sqlite", "postgres") or None
        alias = exp.TableAlias(this=exp.to_identifier(f"jelm_{name}"))
        self.steps.append(exp.CTE(this=select, alias=alias, materialized=materialized))
        return f"jelm_{name}"


def _rules(fitted: Fitted) -> tuple[Ints, list[list[Any]]]:
    """The inputs in use, and a row for each rule: its weights, then its factors.

    A factor is a place among those inputs, a threshold and a slope. The intercept has none.
    """
    real = len(fitted.encoder.sources)
    weights = [parts.intercept(fitted)]
    factors: list[list[Any]] = [[]]
    for rules, readout in parts.members(fitted):
        for slot in np.flatnonzero(readout.any(axis=1)):
            each = [f for f in zip(*(part[slot].tolist() for part in rules), strict=True) if f[2]]
            # The networks' further inputs are always zero.
            fixed = [(1 - np.tanh(s * t / 2)) / 2 for i, t, s in each if i >= real]
            weights.append(readout[slot] * np.prod(fixed))
            factors.append([factor for factor in each if factor[0] < real])
    used = np.unique([i for each in factors for i, _, _ in each]).astype(int)
    places, depth = {i: place for place, i in enumerate(used.tolist())}, max(map(len, factors))
    return used, [
        [*weight, *(part for i, t, s in each for part in (places[i], t, s))]
        + [0, 0.0, 0.0] * (depth - len(each))
        for weight, each in zip(weights, factors, strict=True)
    ]


def _encode(
    query: _Query, fitted: Fitted, used: Ints, table: str, gaps: Collection[str]
) -> list[str]:
    """Add the steps from the raw table to the networks' inputs, and return those inputs' names."""
    encoder, schema = fitted.encoder, fitted.encoder.schema
    linked = [schema.numeric[slot] for part in fitted.linear for slot in part.slots]
    read = sorted({*encoder.sources[used].tolist(), *linked})
    # SQLite folds only ASCII letters.
    folded = [name.encode().lower().decode() for name in schema.names]
    needed = {folded[place] for place in read}
    parts.check_distinct((name for name in folded if name in needed), "SQL ignores letter case")
    query.check_width(2 + len(read) + len(used) + len(fitted.linear))

    readable = _read(query, schema, read, table, trim_labels=bool(gaps))

    slots = [f"c{place}" for place in schema.numeric]
    inputs = [_standardised(encoder.numbers, slot, cell) for slot, cell in enumerate(slots)]
    for slot in encoder.numbers.flagged:
        gap, known = map(
            _real, as_flags(np.array([True, False]), encoder.numbers.missing_share[slot])
        )
        inputs.append(f"CASE WHEN {slots[slot]} IS NULL THEN {gap} ELSE {known} END")
    for cycle in encoder.cycles:
        angles = [f"{slots[cycle.slot]} * {_real(2 * np.pi / PERIODS[c])}" for c in cycle.cycles]
        inputs += [f"COALESCE({wave}({angle}), 0)" for wave in ("COS", "SIN") for angle in angles]
    _join_labels(query, fitted, used, len(inputs), gaps)

    names = [f"x{i}" for i in used]
    linear = [f"linear{output}" for output in range(len(fitted.linear))]
    columns = [f"{inputs[i]} AS x{i}" if i < len(inputs) else f"x{i}" for i in used]
    columns += [f"{_linear(p, slots)} AS {n}" for p, n in zip(fitted.linear, linear, strict=True)]
    query.step("inputs", ["row_id", f"{readable} AS readable", *columns])
    query.carried += linear
    return names


def _read(query: _Query, schema: Schema, places: list[int], table: str, trim_labels: bool) -> str:
    """Add the steps that give each column as text or as a double, whatever its type in the table.

    Returns the expression that is 1 in a row where all could be read.
    """
    texts, cells, filled, found = [], [], [], []
    for place in places:
        # Without "t.", SQLite would take the name of a column that is not there for a text.
        text, name = f"CAST(t.{_name(schema.names[place])} AS TEXT)", f"c{place}"
        if (kind := schema.kinds[place]) == "text":
            texts.append(f"{f'TRIM({text})' if trim_labels else text} AS {name}")
            cells.append(name)
            continue
        texts.append(f"UPPER(TRIM({text})) AS text{place}")
        # DuckDB would make a join of IN (...), and hundreds of those take gigabytes.
        present = f"STRPOS('{_GAPS}', '|' || text{place} || '|') = 0"
        value = (_seconds if kind == "date" else _number)(f"text{place}", query.dialect)
        cells.append(f"CASE WHEN {present} THEN {value} END AS {name}")
        filled.append(f"CASE WHEN {present} THEN 1 ELSE 0 END")
        found.append(f"CASE WHEN {name} IS NULL THEN 0 ELSE 1 END")
    source = ".".join(map(_name, table.split(".")))
    query.step("texts", ["ROW_NUMBER() OVER () AS row_id", *texts], source=source)
    query.step("cells", ["row_id", *cells, f"{_sum(filled)} AS filled"])
    return f"CASE WHEN filled = {_sum(found)} THEN 1 ELSE 0 END"


def _number(text: str, dialect: str) -> str:
    number = _cast(text, "DOUBLE", dialect)
    # SQLite casts any text to a number, but compares only a numeral as one.
    valid = f"{number} = {text} AND " if dialect == "sqlite" else ""
    return (
        f"CASE WHEN {text} = 'TRUE' THEN 1 WHEN {text} = 'FALSE' THEN 0 "
        f"WHEN {valid}ABS({number}) <= 1.79e308 THEN {number} END"
    )


def _seconds(text: str, dialect: str) -> str:
    whole = f"CASE WHEN {text} LIKE '____-__' THEN {text} || '-01' ELSE {text} END"
    if dialect == "sqlite":
        seconds = f"ROUND((JULIANDAY({whole}) - 2440587.5) * 86400, 3)"
    else:
        # One cast drops an offset, and without one the other takes the session's time zone.
        zoned = " OR ".join(f"{text} LIKE '____-__-__%{mark}%'" for mark in "+-Z")
        seconds = (
            f"CASE WHEN {zoned} THEN EPOCH({_cast(text, 'TIMESTAMPTZ', dialect)}) "
            f"ELSE EPOCH({_cast(whole, 'TIMESTAMP', dialect)}) END"
        )
    return f"CASE WHEN {text} LIKE '____-__%' THEN {seconds} END"


def _cast(text: str, kind: str, dialect: str) -> str:
    return f"{'TRY_CAST' if dialect == 'duckdb' else 'CAST'}({text} AS {kind})"


def _standardised(numbers: NumberEncoder, slot: int, cell: str) -> str:
    if not numbers.spread[slot]:
        return _real(0)
    median = _real(numbers.median[slot])
    value = _clip(f"COALESCE({cell}, {median})", numbers.low[slot], numbers.high[slot])
    if numbers.knee[slot]:  # arcsinh, which few databases have
        u = f"(({value} - {median}) / {_real(numbers.knee[slot])})"
        value = f"SIGN({u}) * LN(ABS({u}) + SQRT({u} * {u} + 1))"
    return f"({value} - {_real(numbers.centre[slot])}) / {_real(numbers.spread[slot])}"


def _join_labels(
    query: _Query, fitted: Fitted, used: Ints, start: int, gaps: Collection[str]
) -> None:
    """Add the inputs that come from text, which begin at `start`, from tables of the labels."""
    lookups = []
    for place, text in zip(fitted.encoder.schema.textual, fitted.encoder.texts, strict=True):
        own = used[(start <= used) & (used < start + text.width)]
        inputs, start = parts.level_inputs(text)[:, own - start], start + text.width
        if not len(own):
            continue
        places, gap = parts.label_places(text, gaps)
        rows = [[label, *inputs[level]] for label, level in places.items()]
        name = query.table(f"labels{place}", ["label", *(f"x{i}" for i in own)], rows)
        columns = [
            f"CASE WHEN t.c{place} IS NULL THEN {_real(of_gap)} "
            f"ELSE COALESCE({name}.x{i}, 0) END AS x{i}"
            for i, of_gap in zip(own, inputs[gap], strict=True)
        ]
        lookups.append((", ".join(columns), f"LEFT JOIN {name} ON {name}.label = t.c{place}"))
    for number, some in enumerate(_in_groups(lookups, _MOST_JOINS)):
        columns, joins = map(list, zip(*some, strict=True))
        query.step(f"labelled{number}", ["t.*", *columns], " ".join(joins))


def _linear(part: LinearPart, slots: Sequence[str]) -> str:
    distances = [
        f"({slots[s]} - {_real(o)})" for s, o in zip(part.slots, part.origins, strict=True)
    ]
    if part.step:  # a half goes to the even neighbour, which ROUND does not promise
        u = f"({distances[0]} / {_real(part.step)})"
        up = f"FLOOR({u} + 0.5)"
        odd_half = f"CASE WHEN {u} - 2 * FLOOR({u} / 2) = 0.5 THEN 1 ELSE 0 END"
        distances[0] = f"(({up} - {odd_half}) * {_real(part.step)})"
    terms = [f"{d} * {_real(slope)}" for d, slope in zip(distances, part.slopes, strict=True)]
    for period, cosine, sine in zip(part.periods, part.cosines, part.sines, strict=True):
        angle = f"{distances[0]} * {_real(2 * np.pi / period)} - {_real(np.arctan2(sine, cosine))}"
        terms.append(f"{_real(np.hypot(cosine, sine))} * COS({angle})")
    return _sum([f"COALESCE({term}, 0)" for term in terms])


def _sum_rules(
    query: _Query, fitted: Fitted, rules: list[list[Any]], inputs: Sequence[str]
) -> list[str]:
    """Add the steps that sum the rules for each row, and return the model's outputs."""
    scale, carried = fitted.scale, query.carried
    weights = [f"weight{output}" for output in range(len(scale.centre))]
    factors = range((len(rules[0]) - len(weights)) // 3)
    columns = [f"{part}{f}" for f in factors for part in ("input", "threshold", "slope")]
    table = query.table("rules", weights + columns, rules)
    product = "1e0"
    for f in factors:
        z = f"slope{f} * (threshold{f} - {_look_up(f'input{f}', [*enumerate(inputs)])})"
        product += f" * CASE WHEN slope{f} = 0 THEN 1 ELSE 1 / (1 + EXP({_clip(z, -40, 40)})) END"
    fired = f"{product} AS degree, {', '.join(weights)}"
    sums = [f"SUM(degree * {weight})" for weight in weights]

    if query.dialect == "sqlite":
        # Its GROUP BY would sort every pair of a row and a rule on disk. A subquery returns one
        # value, so the sums are packed in it, and the OFFSET has each degree computed only once.
        rows = f"(SELECT {fired} FROM {table} LIMIT -1 OFFSET 0)"
        packs = [
            f"(SELECT JSON_ARRAY({', '.join(some)}) FROM {rows}) AS sums{number}"
            for number, some in enumerate(_in_groups(sums, _MOST_TERMS))
        ]
        query.step("sums", carried + packs)
        packed = (divmod(output, _MOST_TERMS) for output in range(len(sums)))
        sums = [f"(sums{pack} ->> '$[{place}]')" for pack, place in packed]
    else:
        query.step("degrees", [*carried, fired], f"CROSS JOIN {table}")
        named = [f"{total} AS sum{output}" for output, total in enumerate(sums)]
        query.step("sums", carried + named, f"GROUP BY {', '.join(carried)}")
        sums = [f"sum{output}" for output in range(len(sums))]

    outputs = []
    for k, (total, floor) in enumerate(zip(sums, scale.floor + 0 * scale.centre, strict=True)):
        value = f"{total} * {_real(scale.spread[k])} + {_real(scale.centre[k])}"
        value = _clip(value, scale.low[k], scale.high[k])
        outputs.append(_clip(f"{value} + linear{k}", floor, np.inf) if fitted.linear else value)
    return outputs


def _look_up(key: str, entries: Sequence[tuple[int, str]]) -> str:
    """The entry at `key`, by a tree of CASEs, so that a wide table costs few comparisons."""
    if len(entries) == 1:
        return entries[0][1]
    *others, last = _in_groups(entries, -(-len(entries) // _BRANCHES))
    branches = (f"WHEN {key} <= {some[-1][0]} THEN {_look_up(key, some)}" for some in others)
    return f"CASE {' '.join(branches)} ELSE {_look_up(key, last)} END"


def _named(outputs: Sequence[str]) -> list[tuple[str, str]]:
    return [(f"prediction{parts.suffix(target)}", value) for target, value in enumerate(outputs)]


def _classify(query: _Query, fitted: Fitted, outputs: Sequence[str]) -> list[tuple[str, str]]:
    """Add the steps of each target's softmax, and return the names and values of the results."""
    carried = query.carried[:2]
    query.check_width(2 + sum(len(labels.classes) + 1 for labels in fitted.labels))
    query.step("outputs", carried + [f"{value} AS output{k}" for k, value in enumerate(outputs)])
    logits, tops, odds, totals, results = [], [], [], [], []
    for target, (own, matrix, bias) in enumerate(parts.logits_of(fitted)):
        classes, end = fitted.labels[target].classes, parts.suffix(target)
        names = [f"{target}_{place}" for place in range(len(classes))]
        for name, weights, constant in zip(names, matrix.T, bias, strict=True):
            terms = [f"output{k} * {_real(w)}" for k, w in enumerate(weights, own.start) if w]
            logits.append(f"{_sum([*terms, _real(constant)])} AS logit{name}")
            odds.append(f"EXP(GREATEST(logit{name} - top{target}, -500)) AS odds{name}")
        groups = _in_groups([f"logit{name}" for name in names], _MOST_TERMS)
        tops.append(f"{_greatest([*map(_greatest, groups)])} AS top{target}")
        totals.append(f"{_sum([f'odds{name}' for name in names])} AS total{target}")
        labels = zip(names, map(_literal, parts.class_values(classes)), strict=True)
        choice = " ".join(
            f"WHEN odds{name} = 1 THEN {label.sql('duckdb')}" for name, label in labels
        )
        results.append((f"prediction{end}", f"CASE {choice} END"))
        for name, label in zip(names, classes, strict=True):
            results.append((f"probability{end}_{label}", f"odds{name} / total{target}"))
    query.step("logits", carried + logits)
    query.step("tops", ["*", *tops])
    query.step("odds", carried + odds)
    query.step("totals", ["*", *totals])
    return results


def _literal(value: Any) -> exp.Expression:
    if isinstance(value, str):
        return exp.Literal.string(_checked(value))
    if isinstance(value, bool):
        return exp.Boolean(this=value)
    # A table's numbers are weights and standardised values, which need no more digits.
    text = str(value) if isinstance(value, numbers.Integral) else _real(float(f"{value:.9g}"))
    return exp.Literal(this=text, is_string=False)


def _name(name: str) -> str:
    return exp.to_identifier(_checked(name), quoted=True).sql("duckdb")


def _checked(text: str) -> str:
    if "\0" in text:
        raise ValueError(f"SQL cannot hold the character NUL, which is in {text!r:.60}")
    return text


def _real(value: float) -> str:
    """With an exponent, a number is a double: neither an integer nor a decimal."""
    text = repr(float(value))
    return text if "e" in text else f"{text.removesuffix('.0')}e0"


def _clip(value: str, low: float, high: float) -> str:
    value = f"GREATEST({value}, {_real(low)})" if np.isfinite(low) else value
    return f"LEAST({value}, {_real(high)})" if np.isfinite(high) else f"({value})"


def _greatest(terms: Sequence[str]) -> str:
    return f"GREATEST({', '.join(terms)})" if len(terms) > 1 else terms[0]


def _sum(terms: Sequence[str]) -> str:
    return " + ".join(f"({' + '.join(some)})" for some in _in_groups(terms, _MOST_TERMS)) or "0"


def _in_groups(items: Sequence[Any], size: int) -> list[Sequence[Any]]:
    return [items[start : start + size] for start in range(0, len(items), size)]
