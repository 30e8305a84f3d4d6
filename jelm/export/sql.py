"""A Rule ELM as one query, for SQLite, DuckDB or PostgreSQL.

A scorecard has one CASE for each rule. An ensemble's rules are the rows of a table in the query,
since as one expression their thousands would take a database far longer to compile than to run.
"""

import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from jelm.export import parts
from jelm.export.sql_cells import Query, double, identifier, in_groups, literal, read_cells, total
from jelm.tabular.cells import Floats
from jelm.tabular.fitted import Fitted
from jelm.tabular.linear import LinearPart, SeriesLine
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
    linked = [column for part in fitted.linear for column in part.columns(schema)]
    columns = sorted({*rules.sources.tolist(), *linked})
    if (exposure := schema.exposure) is not None:  # it is read as one more column of numbers
        columns.append(len(schema.kinds))
        schema = replace(schema, kinds=(*schema.kinds, "number"), labels=(*schema.names, exposure))
    folded = [name.encode().lower().decode() for name in schema.names]  # SQLite folds only ASCII
    needed = {folded[column] for column in columns}
    parts.check_distinct((name for name in folded if name in needed), "SQL ignores letter case")
    read_cells(query, replace(fitted.encoder, schema=schema), columns, keep)
    _add_label_numbers(query, fitted)
    _add_factors(query, fitted)

    write = _sharp_rules if rules.conditions.are_sharp else _gradual_rules
    outputs = []
    for k, value in enumerate(write(query, fitted, rules)):
        value = _clip(value, scale.low[k], scale.high[k], query)
        if fitted.linear:
            value = f"({value}) * jelm_size{k} + jelm_linear{k}"
        value = f"EXP({value})" if fitted.log_link else value
        value += " * jelm_exposure" * (exposure is not None)
        outputs.append(_clip(value, (scale.floor + 0 * scale.centre)[k], np.inf, query))
    results = {f"prediction{parts.suffix(target)}": value for target, value in enumerate(outputs)}
    if fitted.labels:
        results = _classify(query, fitted, outputs, decision)
    kept = (identifier("kept_" * (name in results) + name) for name in keep)
    selected = [f"jelm_kept{place} AS {name}" for place, name in enumerate(kept)]
    for name, value in results.items():
        selected.append(f"CASE WHEN jelm_unreadable = 0 THEN {value} END AS {identifier(name)}")
    last = query.select(selected, "ORDER BY jelm_row")
    return _HEADER + "WITH " + ",\n".join(query.steps) + f"\n{last}\n"


def _add_label_numbers(query: Query, fitted: Fitted) -> None:
    """Add the steps that look up each label's readings, as `jelm_xi`, and its `SeriesLine`."""
    schema, rules, exact = fitted.encoder.schema, fitted.rules, query.dialect.exact
    tables = defaultdict[int, dict[str, Floats]](dict)  # a number a level, and last for unknown
    for place, reading in enumerate(() if rules.conditions.are_sharp else rules.readings):
        if reading.part == "label":
            tables[reading.column][f"jelm_x{place}"] = np.append(np.asarray(reading.scores), np.nan)
    for k, part in enumerate(fitted.linear):
        if part.series is not None:
            line = zip(_series_names(k), part.series.table.T, strict=True)
            tables[schema.textual[part.series.slot]].update(line)
    for number, some in enumerate(in_groups(sorted(tables), _MOST_JOINS)):
        found, joins = {}, []
        for column in some:
            (labels, other, gap), own = _labels(query, fitted, column), tables[column]
            places = (labels or {"": other}).items()
            rows = [[label, *(each[place] for each in own.values())] for label, place in places]
            table = query.table(f"labels{column}", ["label", *own], rows)
            cell = f"t.{identifier(schema.names[column])}"
            for name, each in own.items():
                found[name] = (
                    f"CASE WHEN {cell} IS NULL THEN {literal(each[gap])} WHEN {table}.label "
                    f"IS NULL THEN {literal(each[other])} ELSE {table}.{name} END"
                )
            joins.append(f"LEFT JOIN {table} ON {table}.label = {cell} COLLATE {exact}")
        query.step(f"labelled{number}", found, "\n".join(joins), whole=True)


def _series_names(output: int) -> list[str]:
    return [f"jelm_own_{field}{output}" for field in SeriesLine._fields]


def _add_factors(query: Query, fitted: Fitted) -> None:
    """Add the step for what a row's sum of rules is multiplied by, and what is added to it."""
    schema, factors = fitted.encoder.schema, {}
    if schema.exposure is not None:
        cell = identifier(schema.exposure)
        factors["jelm_exposure"] = f"CASE WHEN {cell} > 0 THEN {cell} END"
    for k, part in enumerate(fitted.linear):
        time, linear = _linear(part, [identifier(schema.names[c]) for c in schema.numeric])
        level, slope, factor, growth, size = _series_names(k)
        if part.series is not None:
            linear = f"{level} + {slope} * {time} + ({factor} + {growth} * {time}) * ({linear})"
        factors |= {f"jelm_linear{k}": linear, f"jelm_size{k}": size if part.series else "1"}
    if factors:
        query.step("factors", factors, whole=True)
        query.carried += factors


def _sharp_rules(query: Query, fitted: Fitted, rules: RuleSet) -> list[str]:
    """Add the step that sums a scorecard, and return the names of its outputs."""
    sums = {}
    for k, (start, effects) in enumerate(zip(rules.intercept, rules.weights.T, strict=True)):
        terms = [double(literal(start))]
        for places, effect in zip(rules.rules, effects, strict=True):
            own = zip(*rules.conditions.take(places[places >= 0]), strict=True)
            each = [_sharp(query, fitted, rules.readings[r], *rest) for r, *rest in own]
            tests, times = " AND ".join(test for test, _ in each), "".join(f for _, f in each)
            terms.append(f"CASE WHEN {tests} THEN {literal(effect)}{times} ELSE 0e0 END")
        sums[f"jelm_sum{k}"] = total(terms, "\n  + ")
    query.step("rules", sums)
    return list(sums)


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


def _gradual_rules(query: Query, fitted: Fitted, rules: RuleSet) -> list[str]:
    """Add the steps that sum an ensemble's rules for each row, and return its outputs."""
    entries, readings = [(place, f"jelm_x{place}") for place in range(len(rules.readings))], {}
    for (_, name), own in zip(entries, rules.readings, strict=True):
        cell = identifier(fitted.encoder.schema.names[own.column])
        readings[name] = name if own.part == "label" else _reading(query, cell, own)
    query.step("readings", readings)
    carried, used = query.carried, rules.weights.any(axis=1)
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
        packs = {f"sums{number}": some for number, some in enumerate(in_groups(sums))}
        arrays = {n: f"(SELECT JSON_ARRAY({', '.join(packs[n])}) FROM {source})" for n in packs}
        query.step("sums", arrays)
        sums = [f"({name} ->> '$[{place}]')" for name in packs for place in range(len(packs[name]))]
    else:
        query.last = f"({query.select([*carried, *fired], f'CROSS JOIN {table}')})"
        named = {f"sum{k}": each for k, each in enumerate(sums)}
        query.step("sums", named, f"GROUP BY {', '.join(carried)}")
        sums = list(named)
    return [f"{literal(start)} + {each}" for start, each in zip(rules.intercept, sums, strict=True)]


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
    query: Query, fitted: Fitted, outputs: list[str], decision: parts.Decision | None
) -> dict[str, str]:
    """Add the steps of each target's softmax, and return the names and values of the results."""
    logits, tops, odds, totals, results = {}, {}, {}, {}, {}
    if any(each.mixing.size for each in fitted.softmaxes):
        named = {f"output{k}": value for k, value in enumerate(outputs)}
        query.step("outputs", named)
        outputs = list(named)
    for target, (own, matrix, bias) in enumerate(parts.logits_of(fitted)):
        classes, end = fitted.labels[target].classes, parts.suffix(target)
        names = [f"{target}_{place}" for place in range(len(classes))]
        for name, weights, constant in zip(names, matrix.T, bias, strict=True):
            pairs = zip(own[weights != 0], weights[weights != 0], strict=True)
            terms = [f"({outputs[k]})" + f" * {literal(w)}" * bool(w != 1) for k, w in pairs]
            logits[f"logit{name}"] = total([double(literal(constant)), *terms])
            odds[f"odds{name}"] = f"EXP({query.dialect.greatest}(logit{name} - top{target}, -500))"
        groups = in_groups([f"logit{name}" for name in names])
        tops[f"top{target}"] = _greatest([_greatest(group, query) for group in groups], query)
        totals[f"total{target}"] = total([f"odds{name}" for name in names])
        chances = [f"odds{name} / total{target}" for name in names]
        tests = [f"odds{name} = 1" for name in names]
        if decision:
            chosen, least = classes.tolist().index(decision.label), literal(decision.probability)
            tests = [f"{chances[chosen]} {'>=' if n == chosen else '<'} {least}" for n in (0, 1)]
        choices = zip(tests, map(literal, parts.class_values(classes)), strict=True)
        cases = " ".join(f"WHEN {test} THEN {label}" for test, label in choices)
        results[f"prediction{end}"] = f"CASE {cases} END"
        results |= {f"probability{end}_{c}": p for c, p in zip(classes, chances, strict=True)}
    query.step("logits", logits)
    query.step("tops", tops, whole=True)
    query.step("odds", odds)
    query.step("totals", totals, whole=True)
    return results


def _clip(value: str, low: float, high: float, query: Query) -> str:
    value = f"{query.dialect.greatest}({value}, {literal(low)})" if np.isfinite(low) else value
    return f"{query.dialect.least}({value}, {literal(high)})" if np.isfinite(high) else value


def _greatest(terms: Sequence[str], query: Query) -> str:
    return f"{query.dialect.greatest}({', '.join(terms)})" if len(terms) > 1 else terms[0]
