"""`jelm explain`: what each column does in a Rule ELM, its rules, and a scorecard in its place."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import jelm
from jelm.cli.describe import signed
from jelm.cli.options import Explain
from jelm.cli.saved import load_estimator, output_name, parse_output, read_rows
from jelm.cli.terminal import show, show_json, show_table
from jelm.evaluation import Report, note
from jelm.explain.contributions import base_values, find_output, output_names
from jelm.explain.effects import Effects, Pair, Sweep
from jelm.explain.listing import constant_values, exactly, label, moment
from jelm.spelling import counted, quoted
from jelm.tables import Hints, Kind, TableError
from jelm.tabular.cells import DAY
from jelm.tabular.fitted import Fitted
from jelm.tabular.linear import LinearPart

_RULES = 20
_COLUMNS = 10  # that are shown, and among which pairs are sought
_PAIRS = 3
_LEAST_PAIR = 0.02  # of the largest effect's standard deviation
_LINES = 6  # for a column of labels


def explain(args: Explain) -> None:
    model, count, output, plot = load_estimator(args.model), args.rules, args.output, args.plot
    base_values(model._model)  # another method is refused before any file is read
    outputs = output_names(model._model)
    chosen = outputs[0] if output is None else parse_output(output, model)
    if args.simplify is not None:
        model = _simplified(model, args.simplify, args.hints, count or _RULES)
    if args.out is not None:
        jelm.save(args.out, model)
    fitted, shares, is_short = model._model, model.feature_importances_, hasattr(model, "fidelity_")
    effects, names = Effects(fitted, find_output(fitted, chosen)), [c.name for c in model.columns_]
    leading = [int(c) for c in np.argsort(-shares, kind="stable") if shares[c]] or [0]
    curves: dict[int, pd.DataFrame] = {}
    pairs: list[Pair] = []
    if args.json or plot or not is_short:  # a scorecard is listed in place of its curves
        curves = {c: effects.curve(c) for c in leading[: None if args.json else _COLUMNS]}
        largest = max(np.sqrt(curve["share"] @ curve["effect"] ** 2) for curve in curves.values())
        pairs = effects.strongest_pairs(leading[:_COLUMNS])[:_PAIRS]
        pairs = [pair for pair in pairs if pair.strength > _LEAST_PAIR * largest]

    rules, unit = model.rules_, "logarithm" if fitted.log_link else "target"
    report = {
        "target": model.metadata_.get("target"),
        "unit": "log-odds" if fitted.labels else unit,
        "outputs": [output_name(model, each) for each in outputs],
        "output": output_name(model, chosen),
        "members": len(model.n_neurons_),
        "fidelity": fitted.fidelity,
        "intercept": constant_values(fitted).tolist(),
        "base": base_values(fitted).tolist(),
        "columns": [
            {"name": names[c], "importance": float(shares[c]), "curve": _records(curve)}
            for c, curve in curves.items()
        ],
        "pairs": [{"columns": [names[s.column] for s in p], "strength": x} for x, *p in pairs],
        "total_rules": len(rules),
        "rules": (rules if is_short else rules.head(count or _RULES)).to_dict("records"),
        "out": args.out,
        "plot": plot,
    }
    if output is None and len(outputs) > 1 and (plot or not is_short):
        note(f"the curves are for {quoted(report['output'])}; --output chooses another")
    if plot is not None:
        from jelm.cli.plot import Subject, save_effects

        subject = Subject(_subject(report), bool(fitted.labels), report["unit"] != "target")
        save_effects(plot, model, subject, effects, curves, pairs)
    if args.json:
        show_json(report)
        return
    if not is_short:
        _show_curves(report, effects, curves, len(leading))
    if is_short or count:
        _show_rules(report, model)
    else:
        show(f"It has {counted(len(rules), 'rule')}: --rules N lists the strongest.")
        show("--simplify FILE cuts it to a scorecard, which is exactly what it prints.")
    for saved in filter(None, (args.out, plot)):
        show(f"Saved {saved}")


def _simplified(model: Any, file: Path, hints: Hints, count: int) -> Any:
    """If the file holds the target, a regressor's scorecard gets intervals."""
    target = model.metadata_.get("target")
    if target and file.is_file() and not hasattr(model, "classes_"):  # a pipe is read only once
        try:
            inputs, others, _, exposure = read_rows(model, file, hints, {target: Kind.NUMBER})
        except TableError as error:
            note(f"the scorecard gets no intervals, since {error}")
        else:
            y = others[target] / (1 if exposure is None else exposure.where(exposure > 0))
            if (known := y.notna()).mean() >= 0.5:
                return model.simplify(inputs[known], count, y=y[known])
    return model.simplify(read_rows(model, file, hints, {}).inputs, count)


def _records(curve: pd.DataFrame) -> list[Any]:
    values = curve["value"].astype(str if curve["value"].dtype.kind == "M" else object)
    known = values.astype(object).where(curve["value"].notna(), None)
    return curve.assign(value=known).to_dict("records")


def _subject(report: Report) -> str:
    if report["unit"] == "log-odds":
        return " = ".join(filter(None, [report["target"], report["output"]]))
    return f"target {report['output']}" if len(report["outputs"]) > 1 else report["output"]


def _show_curves(report: Report, effects: Effects, curves: dict[int, Any], used: int) -> None:
    as_factor, rows = report["unit"] == "logarithm", []
    for (column, curve), facts in zip(curves.items(), report["columns"], strict=True):
        sweep, heading = effects.sweep(column), [facts["name"], _percent(facts["importance"])]
        for place in _telling(sweep, curve["effect"].to_numpy()):
            effect, *band = (signed(x, as_factor) for x in curve.iloc[place, 1:4])
            band = [" to ".join(band) if curve["lower"].notna().any() else ""]
            rows.append([*heading, sweep.spelled(place), effect, *band])
            heading = ["", ""]
    subject = "the log-odds of " * (report["unit"] == "log-odds") + _subject(report)
    show(f"What each column does to {subject}, against the average row", "bold")
    header = ["column", "importance", "value", "effect", "90% band" * bool(rows[0][-1])]
    show_table(header, rows, text_columns=(0, 2, 4))
    if used > len(curves):
        show(f"  and {counted(used - len(curves), 'weaker column')}, which --json lists")
    show()
    if report["pairs"]:
        show("The strongest pairs, and by how much they typically differ from their parts", "bold")
        for pair in report["pairs"]:
            size = signed(pair["strength"], as_factor).replace("+", "±")
            show(f"  {' with '.join(pair['columns'])}: {size}")
        show()


def _telling(sweep: Sweep, effect: Any) -> list[int]:
    """The commonest labels by effect; or numbers along the rows, any peak among them, and a gap."""
    if sweep.labels is not None:
        common = np.argsort(-sweep.shares, kind="stable")[: 3 * _LINES]
        ranked: list[int] = common[np.argsort(-effect[common], kind="stable")].tolist()
        ends = ranked[: _LINES // 2] + ranked[-_LINES // 2 :]
        return ranked if len(ranked) <= _LINES + 2 else ends
    known = sweep.commonest().shares
    if len(known) <= _LINES:
        return list(range(len(effect)))
    places = np.searchsorted(np.cumsum(known) / known.sum(), [0.03, 0.25, 0.5, 0.75, 0.97])
    inner = effect[places[0] : places[-1] + 1]
    extremes = places[0] + np.array([inner.argmin(), inner.argmax()])
    peaks = [p for p in extremes if np.abs(effect[places] - effect[p]).min() > np.ptp(inner) / 10]
    return sorted({*places.tolist(), *peaks, *range(len(known), len(effect))})


def _show_rules(report: Report, model: Any) -> None:
    rules, names, several = report["rules"], report["outputs"], len(report["outputs"]) > 1
    fitted, exact = model._model, report["fidelity"] is not None
    subject = "each target" if several else names[0]
    if report["unit"] == "log-odds":
        subject = f"the log-odds of {'each class' if several else names[0]}"
        subject += f" in {report['target']}" if report["target"] else ""
    some = f"The {len(rules):,} strongest of " if len(rules) < report["total_rules"] else ""
    own = int(model.n_neurons_[0]) if exact else report["total_rules"]
    more = f", then {len(rules) - own} for blanks and new labels" * (len(rules) > own)
    show(f"{some}{counted(own, 'rule')} for {subject}{more}", "bold")

    def written(effect: float) -> str:
        if not exact:
            return signed(effect, fitted.log_link)
        return f"× {np.exp(effect):,.13g}" if fitted.log_link else f"{effect:+,.15g}"

    # A scorecard gives each rule's effect on every output, and another model the largest.
    keys = [f"effect_{n}" for n in output_names(fitted)] if several and exact else ["effect"]
    marks, header = several and not exact, names if several and exact else ["effect"]
    rows = []
    for rule in rules:
        whose = [output_name(model, rule["output"])] if marks else []
        effects = (written(rule[key]) for key in keys)
        rows.append([*effects, _percent(rule["coverage"]), *whose, rule["rule"]])
    text_columns = range(len(keys) + 1, len(keys) + 3)
    show_table([*header, "rows", *["for"] * marks, "rule"], rows, text_columns)
    show()
    starts = (written(value).lstrip("+× ") for value in report["intercept"])
    starts = (f"{x} for {name}" if several else x for x, name in zip(starts, names, strict=True))
    way = "multiply by the factor" if fitted.log_link else "add the effect"
    show(f"Start from {', '.join(starts)}, and {way} of each rule that holds.")
    if exact and any("each " in rule["rule"] for rule in rules):
        show('With "each", it counts once for each unit that a row is into the range.')
    if any("±" in rule["rule"] for rule in rules):
        show("A threshold with ± is gradual: across that range it goes from 10% to 90% true.")
    for name, part in zip(names, fitted.linear, strict=False):
        _show_linear(fitted, part, f" for {name}" * several)
    if exposure := fitted.encoder.schema.exposure:
        show(f"That is the rate for each unit of {exposure}.")
    if exact and np.any(fitted.scale.floor == 0):
        show("A sum below 0 counts as 0.")
    if exact:
        fidelity = f"an R² of {report['fidelity']:.3f}, on the rows that it was simplified on"
        show(f"This model is simplified. It follows the original's answers with {fidelity}.")
    elif report["members"] > 1:
        shared = f"{report['members']} networks share each effect among many similar rules"
        show(f"{shared}. For a few rules that stand alone, add --simplify FILE.")


def _show_linear(fitted: Fitted, part: LinearPart, whose: str) -> None:
    """The trend, the slopes and the cycles, each on a line of its own, and then each series."""
    schema, rows, units = fitted.encoder.schema, [], []
    for slot, origin, slope in zip(part.slots, part.origins, part.slopes, strict=True):
        name, dated = schema.names[c := schema.numeric[slot]], schema.kinds[c] == "date"
        units.append(DAY if dated else 1.0)
        start = f"after {moment(origin, 0.5, None)}" if dated else f"above {exactly(origin)}"
        words = f"for each {'day' if dated else 'unit'} of {name} {start}"
        rows.append([f"{slope * units[-1]:+,.7g}", words])
    if part.step:
        rows[0][1] += f", rounded to a multiple of {part.step / DAY:.9g}"
    for period, cosine, sine in zip(part.periods, part.cosines, part.sines, strict=True):
        angle = f"(2π d / {period / units[0]:.9g})"
        rows += [[f"{cosine:+,.7g}", f"times cos{angle}"], [f"{sine:+,.7g}", f"times sin{angle}"]]
    way = "multiply by e to the power of" if fitted.log_link else "add"
    show(f"Then {way} the trend{whose}, in which d is the distance on its first line:")
    show_table(["", "trend"], rows, text_columns=(1,))
    if part.series is not None:
        show("A series has level + slope · d + (factor + growth · d) · that trend in its place,")
        show("and first multiplies the sum of the start and the rules by its size:")
        labels = [*map(label, fitted.encoder.texts[part.series.slot].levels), "unknown"]
        table = zip(labels, part.series.table * [1, units[0], 1, units[0], 1], strict=True)
        name = schema.names[schema.textual[part.series.slot]]
        header = [name, "level", "slope", "factor", "growth", "size"]
        show_table(header, [[name, *map("{:,.7g}".format, row)] for name, row in table])


def _percent(share: float) -> str:
    return f"{share:.0%}" if 0.0095 <= share < 0.995 else f"{share:.1%}"
