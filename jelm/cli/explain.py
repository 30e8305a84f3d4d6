"""`jelm explain`: what each column does in a Rule ELM, its rules, and a scorecard in its place."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import jelm
from jelm.cli.describe import signed
from jelm.cli.listing import percent, show_rules
from jelm.cli.saved import load_estimator, output_name, parse_output, read_rows
from jelm.cli.terminal import show, show_json, show_table
from jelm.evaluation import Report, note
from jelm.explain.contributions import base_values, find_output, output_names
from jelm.explain.effects import Effects, Pair, Sweep
from jelm.explain.listing import constant_values
from jelm.tables import Hints, Kind, TableError, counted, quoted

_RULES = 20
_COLUMNS = 10  # that are shown, and among which pairs are sought
_PAIRS = 3
_LEAST_PAIR = 0.02  # of the largest effect's standard deviation
_LINES = 6  # for a column of labels


def run(
    model_path: Path,
    count: int | None,
    simplify_on: Path | None,
    hints: Hints,
    out: Path | None,
    plot: Path | None,
    output: str | None,
    as_json: bool,
) -> None:
    model = load_estimator(model_path)
    base_values(model._model)  # another method is refused before any file is read
    outputs = output_names(model._model)
    chosen = outputs[0] if output is None else parse_output(output, model)
    if simplify_on is not None:
        model = _simplified(model, simplify_on, hints, count or _RULES)
    if out is not None:
        jelm.save(out, model)
    fitted, shares, is_short = model._model, model.feature_importances_, hasattr(model, "fidelity_")
    effects, names = Effects(fitted, find_output(fitted, chosen)), [c.name for c in model.columns_]
    leading = [int(c) for c in np.argsort(-shares, kind="stable") if shares[c]] or [0]
    curves = {column: effects.curve(column) for column in leading[: None if as_json else _COLUMNS]}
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
        "out": out and str(out),
        "plot": plot and str(plot),
    }
    if output is None and len(outputs) > 1 and (plot or not is_short):
        note(f"the curves are for {quoted(report['output'])}; --output chooses another")
    if plot is not None:
        _plot(plot, report, model, effects, curves, pairs)
    if as_json:
        show_json(report)
        return
    if not is_short:
        _show_curves(report, model, effects, curves, len(leading))
    if is_short or count:
        show_rules(report, model)
    else:
        show(f"It has {counted(len(rules), 'rule')}: --rules N lists the strongest.")
        show("--simplify FILE cuts it to a scorecard, which is exactly what it prints.")
    for saved in filter(None, (out, plot)):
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


def _plot(
    path: Path, report: Report, model: Any, effects: Effects, curves: Any, pairs: list[Pair]
) -> None:
    from jelm.cli.effects_plot import Subject, save_effects

    subject = Subject(_subject(report), report["unit"] == "log-odds", report["unit"] != "target")
    title = f"What moves {'the odds of ' * subject.is_odds}{subject.name}"
    if report["fidelity"] is not None:
        title += f", in a model simplified to {counted(int(model.n_neurons_[0]), 'rule')}"
    save_effects(path, title, [c.name for c in model.columns_], effects, curves, pairs, subject)


def _show_curves(
    report: Report, model: Any, effects: Effects, curves: dict[int, pd.DataFrame], used: int
) -> None:
    as_factor, rows = report["unit"] == "logarithm", []
    for (column, curve), facts in zip(curves.items(), report["columns"], strict=True):
        sweep, heading = effects.sweep(column), [facts["name"], percent(facts["importance"])]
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
        return (
            ranked if len(ranked) <= _LINES + 2 else ranked[: _LINES // 2] + ranked[-_LINES // 2 :]
        )
    known = sweep.commonest().shares
    if len(known) <= _LINES:
        return list(range(len(effect)))
    places = np.searchsorted(np.cumsum(known) / known.sum(), [0.03, 0.25, 0.5, 0.75, 0.97])
    inner = effect[places[0] : places[-1] + 1]
    peaks = [
        p
        for p in places[0] + np.array([inner.argmin(), inner.argmax()])
        if np.abs(effect[places] - effect[p]).min() > np.ptp(inner) / 10
    ]
    return sorted({*places.tolist(), *peaks, *range(len(known), len(effect))})
