"""A Rule ELM as one query, for SQLite, DuckDB or PostgreSQL.

A scorecard has one CASE for each rule. An ensemble's rules are the rows of a table in the query,
since as one expression their thousands would take a database far longer to compile than to run.
"""

import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from jelm.export import parts
from jelm.export.sql_cells import (
    MOST_TERMS,
    Query,
    double,
    identifier,
    in_groups,
    literal,
    read_cells,
    total,
)
from jelm.tabular.fitted import Fitted
from jelm.tabular.linear import LinearPart, Series
from jelm.tabular.rule_set import Reading, RuleSet, Shape

_MOST_JOINS = 32  # in one SELECT; SQLite allows 63
_BRANCHES = 8  # of one CASE that looks up a reading
_HEADER = """\
-- A Rule ELM, written by jelm. It returns one row for each row of the table, in order.
-- Numbers: numbers, or text such as 1234.5. Booleans: true and false, or 1 and 0.
-- Dates: DATE or TIMESTAMP, or text such as 2024-01-31 or 2024-01-31 09:30:00+01:00.
--   A time without an offset is in UTC. The rules take a date as seconds since 1970.
-- Among those, NULL, NaN, empty text and words such as NA are gaps.
--   Any other value, such as $1,200, 31/01/2024 or infinity, makes the row's results NULL.
-- Labels: spelled as in training, so store a code such as 007 as text. NULL is a gap.
"""


def to_sql(
    fitted: Fitted,
    table: str = "input",
    dialect: str = "sqlite",
    keep: Sequence[str] = (),
    decision: parts.Decision | None = None,
) -> str:
    """The query that predicts for each row of `table`, and copies its columns named in `keep`."""
    if not isinstance(rules := fitted.model, RuleSet):
        raise ValueError("SQL can hold only a Rule ELM: fit with --method rule-elm")
    if fitted.stand_ins is not None and fitted.stand_ins.averaged:
        raise ValueError("SQL can hold only a classifier that was fitted with logistic=True")
    query, schema, scale = Query(dialect), fitted.encoder.schema, fitted.scale
    query.last = ".".join(map(identifier, table.split(".")))
    columns = _columns_read(fitted, rules)
    if (exposure := schema.exposure) is not None:  # it is read as one more column of numbers
        columns.append(len(schema.kinds))
        schema = replace(schema, kinds=(*schema.kinds, "number"), labels=(*schema.names, exposure))
    folded = [name.encode().lower().decode() for name in schema.names]  # SQLite folds only ASCII
    needed = {folded[column] for column in columns}
    parts.check_distinct((name for name in folded if name in needed), "SQL ignores letter case")
    read_cells(query, replace(fitted.encoder, schema=schema), columns, keep)

    carried, factors = list(query.carried), _factors(query, fitted)
    write = _sharp_rules if rules.conditions.are_sharp else _gradual_rules
    outputs = []
    for k, value in enumerate(write(query, fitted, rules, factors)):
        value = _clip(value, scale.low[k], scale.high[k], query)
        if fitted.linear:
            value = f"({value}) * jelm_size{k} + jelm_linear{k}"
        value = f"EXP({value})" if fitted.log_link else value
        value += " * jelm_exposure" * (exposure is not None)
        outputs.append(_clip(value, (scale.floor + 0 * scale.centre)[k], np.inf, query))
    results = {f"prediction{parts.suffix(target)}": value for target, value in enumerate(outputs)}
    if fitted.labels:
        results = _classify(query, fitted, outputs, carried, decision)
    selected = [
        f"jelm_kept{place} AS {identifier(('kept_' if name in results else '') + name)}"
        for place, name in enumerate(keep)
    ]
    for name, value in results.items():
        selected.append(f"CASE WHEN jelm_unreadable = 0 THEN {value} END AS {identifier(name)}")
    last = query.select(selected, "ORDER BY jelm_row")
    return _HEADER + "WITH " + ",\n".join(query.steps) + f"\n{last}\n"


def _columns_read(fitted: Fitted, rules: RuleSet) -> list[int]:
    schema = fitted.encoder.schema
    linked = [schema.numeric[slot] for part in fitted.linear for slot in part.slots]
    series = [schema.textual[part.series.slot] for part in fitted.linear if part.series]
    return sorted({*rules.sources.tolist(), *linked, *series})


def _factors(query: Query, fitted: Fitted) -> dict[str, str]:
    """By name, what a row's sum of rules is multiplied by, and what is added to it."""
    schema, factors = fitted.encoder.schema, {}
    if schema.exposure is not None:
        cell = identifier(schema.exposure)
        factors["jelm_exposure"] = f"CASE WHEN {cell} > 0 THEN {cell} END"
    for k, part in enumerate(fitted.linear):
        time, shared = _linear(part, [identifier(schema.names[c]) for c in schema.numeric])
        factors |= {f"jelm_linear{k}": shared, f"jelm_size{k}": "1"}
        if part.series is not None:
            level, slope, factor, growth, size = _of_series(query, fitted, part.series, k)
            linear = f"{level} + {slope} * {time} + ({factor} + {growth} * {time}) * ({shared})"
            factors |= {f"jelm_linear{k}": linear, f"jelm_size{k}": size}
    return factors


def _of_series(query: Query, fitted: Fitted, series: Series, output: int) -> Iterator[str]:
    """Each number in a row's line of `Series.table`."""
    schema, names = fitted.encoder.schema, [f"jelm_own{place}" for place in range(5)]
    labels, other, gap = _labels(query, fitted, column := schema.textual[series.slot])
    rows = [[label, *series.table[place]] for label, place in labels.items()]
    table = query.table(f"series{output}", ["label", *names], rows)
    cell = f"t.{identifier(schema.names[column])}"
    same = f"{table}.label = {cell} COLLATE {query.dialect.exact}"
    for name, of_gap, of_other in zip(names, series.table[gap], series.table[other], strict=True):
        otherwise = f"CASE WHEN {cell} IS NULL THEN {literal(of_gap)} ELSE {literal(of_other)} END"
        yield f"COALESCE((SELECT {name} FROM {table} WHERE {same}), {otherwise})"


def _named(values: dict[str, str]) -> list[str]:
    return [f"{value} AS {name}" for name, value in values.items()]


def _sharp_rules(
    query: Query, fitted: Fitted, rules: RuleSet, factors: dict[str, str]
) -> list[str]:
    """Add the step that sums a scorecard, and return the names of its outputs."""
    sums = []
    for k, (start, effects) in enumerate(zip(rules.intercept, rules.weights.T, strict=True)):
        terms = [double(literal(start))]
        for places, effect in zip(rules.rules, effects, strict=True):
            own = zip(*rules.conditions.take(places[places >= 0]), strict=True)
            each = [_sharp(query, fitted, rules.readings[r], *rest) for r, *rest in own]
            tests, times = " AND ".join(test for test, _ in each), "".join(f for _, f in each)
            terms.append(f"CASE WHEN {tests} THEN {literal(effect)}{times} ELSE 0e0 END")
        sums.append(total(terms, "\n  + ") + f" AS jelm_sum{k}")
    query.step("rules", [*query.carried, *_named(factors), *sums])
    return [f"jelm_sum{k}" for k in range(len(sums))]


def _sharp(query: Query, fitted: Fitted, reading: Reading, *condition: float) -> tuple[str, str]:
    """A condition's test, and what it multiplies the effect by."""
    (shape, a, b, if_missing), schema = condition, fitted.encoder.schema
    name, low, high = identifier(schema.names[reading.column]), literal(a), literal(b)
    if reading.part == "label":
        labels, other, gap = _labels(query, fitted, reading.column)
        held = np.append(np.asarray(reading.scores) * (shape != Shape.CONSTANT) > 0, if_missing > 0)
        listed = ", ".join(literal(each) for each, p in labels.items() if held[p] != held[other])
        test = f"{name} IS NOT NULL" if held[other] else "1 = 0"
        if listed:
            test = f"{name} COLLATE {query.dialect.exact} {'NOT ' * bool(held[other])}IN ({listed})"
        return (f"({test} OR {name} IS NULL)" if held[gap] else test), ""
    if shape == Shape.CONSTANT:  # after "is missing" or "is not missing", it is 1 or 0
        return f"({name} IS NULL) = {literal(bool(if_missing))}", ""
    x = _reading(query, name, reading)
    if shape == Shape.STRETCH:
        return f"{x} > {low}", f" * ({query.dialect.least}({x}, {high}) - {low})"
    tests: dict[float, str] = {Shape.ABOVE: f"{x} > {low}", Shape.BELOW: f"{x} < {low}"}
    test = tests.get(shape, f"{x} BETWEEN {low} AND {high}")
    return (f"({test} OR {name} IS NULL)" if if_missing else test), ""


def _gradual_rules(
    query: Query, fitted: Fitted, rules: RuleSet, factors: dict[str, str]
) -> list[str]:
    """Add the steps that sum an ensemble's rules for each row, and return its outputs."""
    _add_readings(query, fitted, rules, factors)
    carried, used = [*query.carried, *factors], rules.weights.any(axis=1)
    # Each place in a rule is size · (1 + tanh(slope · (x − a))), or else `if_missing`.
    reading, shape, a, b, if_missing = np.moveaxis(rules.table[used], -1, 0)
    size = np.select([shape == Shape.SIGMOID, shape == Shape.CONSTANT], [0.5, a], 1)
    sizes = np.array([size, np.nan_to_num(if_missing, nan=1)])
    sizes[sizes < 1e-15] = 0  # PostgreSQL refuses underflow
    rows = np.hstack([rules.weights[used], *np.nan_to_num([reading, a * (b != 0), b / 2, *sizes])])
    weights, depths = [f"weight{k}" for k in range(len(rules.intercept))], range(a.shape[1])
    fields = "reading", "a", "slope", "size", "if_missing"
    names = [f"{field}{d}" for field in fields for d in depths]
    table = query.table("rules", weights + names, rows.tolist())
    entries = [(place, f"jelm_x{place}") for place in range(len(rules.readings))]
    product = " * ".join(
        f"COALESCE(size{d} * (1 + TANH(slope{d} * ({_look_up(f'reading{d}', entries)} - a{d}))), "
        f"if_missing{d})"
        for d in depths
    )
    fired, sums = [f"{product} AS degree", *weights], [f"SUM(degree * {each})" for each in weights]
    if query.name == "sqlite":
        # Its GROUP BY would sort every pair of a row and a rule on disk. A subquery returns one
        # value, so the sums are packed in it, and the OFFSET has each degree computed only once.
        source = f"(SELECT {', '.join(fired)} FROM {table} LIMIT -1 OFFSET 0)"
        packs = [
            f"(SELECT JSON_ARRAY({', '.join(some)}) FROM {source}) AS sums{number}"
            for number, some in enumerate(in_groups(sums, MOST_TERMS))
        ]
        query.step("sums", carried + packs)
        packed = (divmod(output, MOST_TERMS) for output in range(len(sums)))
        sums = [f"(sums{pack} ->> '$[{place}]')" for pack, place in packed]
    else:
        query.last = f"({query.select([*carried, *fired], f'CROSS JOIN {table}')})"
        named = [f"{each} AS sum{k}" for k, each in enumerate(sums)]
        query.step("sums", carried + named, f"GROUP BY {', '.join(carried)}")
        sums = [f"sum{k}" for k in range(len(sums))]
    return [f"{literal(start)} + {each}" for start, each in zip(rules.intercept, sums, strict=True)]


def _add_readings(query: Query, fitted: Fitted, rules: RuleSet, factors: dict[str, str]) -> None:
    """Add the steps that give reading i as `jelm_xi`. Labels find theirs in tables."""
    schema, lookups, values = fitted.encoder.schema, [], []
    for column in np.unique(rules.sources).tolist():
        name, own = identifier(schema.names[column]), np.flatnonzero(rules.sources == column)
        if schema.kinds[column] != "text":
            values += [f"{_reading(query, name, rules.readings[i])} AS jelm_x{i}" for i in own]
            continue
        labels, other, gap = _labels(query, fitted, column)
        scores = np.array([np.append(np.asarray(rules.readings[i].scores), np.nan) for i in own]).T
        rows = [[label, *scores[place]] for label, place in (labels or {"": other}).items()]
        table = query.table(f"labels{column}", ["label", *(f"x{i}" for i in own)], rows)
        found = [
            f"CASE WHEN t.{name} IS NULL THEN {literal(of_gap)} WHEN {table}.label IS NULL "
            f"THEN {literal(of_other)} ELSE {table}.x{i} END AS jelm_x{i}"
            for i, of_gap, of_other in zip(own, scores[gap], scores[other], strict=True)
        ]
        join = f"LEFT JOIN {table} ON {table}.label = t.{name} COLLATE {query.dialect.exact}"
        lookups.append((found, join))
        values += [f"jelm_x{i}" for i in own]
    labelled = [identifier(schema.names[c]) for c in _columns_read(fitted, rules)]
    labelled += [] if schema.exposure is None else [identifier(schema.exposure)]
    for number, some in enumerate(in_groups(lookups, _MOST_JOINS)):
        new = [each for found, _ in some for each in found]
        old = [f"t.{each}" for each in query.carried + labelled]
        query.step(f"labelled{number}", old + new, "\n".join(join for _, join in some))
        labelled += [each.rpartition(" AS ")[2] for each in new]
    query.step("readings", [*query.carried, *_named(factors), *values])


def _labels(query: Query, fitted: Fitted, column: int) -> tuple[dict[str, int], int, int]:
    """`label_places`, with the labels as `read_cells` leaves them."""
    schema = fitted.encoder.schema
    labels, other, gap = parts.label_places(fitted.encoder.texts[schema.slot(column)])
    if parts.are_numerals(labels):
        labels = {parts.without_zeros(label): place for label, place in labels.items()}
    if schema.gaps and query.dialect.composed == "{0}":
        labels |= {unicodedata.normalize("NFD", label): place for label, place in labels.items()}
    return labels, other, gap


def _reading(query: Query, cell: str, reading: Reading) -> str:
    """As `Reading.__call__`, for a number or a date."""
    days = f"FLOOR({cell} / 86400)"
    if reading.part == "week":
        weekday = f"({days} + 3 - 7 * FLOOR(({days} + 3) / 7))"
        if reading.scores is None:
            return weekday
        scores = " ".join(f"WHEN {day} THEN {x:g}" for day, x in enumerate(reading.scores))
        return f"CASE {weekday} {scores} END"
    if reading.part != "value":
        hour, date = f"({cell} - 86400 * {days}) / 3600", query.dialect
        year = double(f"31 * {date.month} - 31 + {date.day}".format(cell))
        return hour if reading.part == "day" else year
    if np.isfinite(reading.low):  # by CASE, since the databases' minima differ on NULL
        low, high = literal(reading.low), literal(reading.high)
        ends = f"WHEN {cell} < {low} THEN {low} WHEN {cell} > {high} THEN {high}"
        cell = f"CASE {ends} ELSE {cell} END"
    u = f"({cell} - {literal(reading.origin)})" if reading.origin else cell
    u += f" / {literal(reading.unit)}" * (reading.unit != 1)
    return f"{reading.transform.upper()}({u})" if reading.transform else u


def _look_up(key: str, entries: Sequence[tuple[int, str]]) -> str:
    """The entry at `key`, by a tree of CASEs, so that a wide table costs few comparisons."""
    if len(entries) == 1:
        return entries[0][1]
    *others, last = in_groups(entries, -(-len(entries) // _BRANCHES))
    branches = (f"WHEN {key} <= {some[-1][0]} THEN {_look_up(key, some)}" for some in others)
    return f"CASE {' '.join(branches)} ELSE {_look_up(key, last)} END"


def _linear(part: LinearPart, cells: Sequence[str]) -> tuple[str, str]:
    """The distance d₀, and the part that all series share."""
    origins = zip(part.slots, part.origins, strict=True)
    distances = [f"({cells[slot]} - {literal(origin)})" for slot, origin in origins]
    if part.step:  # a half goes to the even neighbour, which ROUND does not promise
        u = f"({distances[0]} / {literal(part.step)})"
        odd_half = f"CASE WHEN {u} - 2 * FLOOR({u} / 2) = 0.5 THEN 1 ELSE 0 END"
        distances[0] = f"((FLOOR({u} + 0.5) - {odd_half}) * {literal(part.step)})"
    terms = [f"{d} * {literal(slope)}" for d, slope in zip(distances, part.slopes, strict=True)]
    for period, cosine, sine in zip(part.periods, part.cosines, part.sines, strict=True):
        speed, phase = literal(2 * np.pi / period), literal(np.arctan2(sine, cosine))
        terms.append(f"{literal(np.hypot(cosine, sine))} * COS({distances[0]} * {speed} - {phase})")
    return f"COALESCE({distances[0]}, 0)", total([f"COALESCE({term}, 0)" for term in terms])


def _classify(
    query: Query,
    fitted: Fitted,
    outputs: list[str],
    carried: list[str],
    decision: parts.Decision | None,
) -> dict[str, str]:
    """Add the steps of each target's softmax, and return the names and values of the results."""
    logits, tops, odds, totals, results = [], [], [], [], {}
    if any(each.mixing.size for each in fitted.softmaxes):
        named = {f"output{k}": value for k, value in enumerate(outputs)}
        query.step("outputs", carried + _named(named))
        outputs = list(named)
    for target, (own, matrix, bias) in enumerate(parts.logits_of(fitted)):
        classes, end = fitted.labels[target].classes, parts.suffix(target)
        names = [f"{target}_{place}" for place in range(len(classes))]
        for name, weights, constant in zip(names, matrix.T, bias, strict=True):
            pairs = zip(own[weights != 0], weights[weights != 0], strict=True)
            terms = [f"({outputs[k]})" + f" * {literal(w)}" * bool(w != 1) for k, w in pairs]
            logits.append(f"{total([double(literal(constant)), *terms])} AS logit{name}")
            behind = f"{query.dialect.greatest}(logit{name} - top{target}, -500)"
            odds.append(f"EXP({behind}) AS odds{name}")
        groups = in_groups([f"logit{name}" for name in names], MOST_TERMS)
        tops.append(f"{_greatest([_greatest(g, query) for g in groups], query)} AS top{target}")
        totals.append(f"{total([f'odds{name}' for name in names])} AS total{target}")
        chances = [f"odds{name} / total{target}" for name in names]
        tests = [f"odds{name} = 1" for name in names]
        if decision:
            chosen, least = classes.tolist().index(decision.label), literal(decision.probability)
            tests = [f"{chances[chosen]} {'>=' if n == chosen else '<'} {least}" for n in (0, 1)]
        choices = zip(tests, map(literal, parts.class_values(classes)), strict=True)
        cases = " ".join(f"WHEN {test} THEN {label}" for test, label in choices)
        results[f"prediction{end}"] = f"CASE {cases} END"
        results |= {f"probability{end}_{c}": p for c, p in zip(classes, chances, strict=True)}
    query.step("logits", carried + logits)
    query.step("tops", ["*", *tops])
    query.step("odds", carried + odds)
    query.step("totals", ["*", *totals])
    return results


def _clip(value: str, low: float, high: float, query: Query) -> str:
    value = f"{query.dialect.greatest}({value}, {literal(low)})" if np.isfinite(low) else value
    return f"{query.dialect.least}({value}, {literal(high)})" if np.isfinite(high) else value


def _greatest(terms: Sequence[str], query: Query) -> str:
    return f"{query.dialect.greatest}({', '.join(terms)})" if len(terms) > 1 else terms[0]
