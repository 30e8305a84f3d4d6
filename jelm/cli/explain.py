"""`jelm explain`: a Rule ELM's rules, a short model in its place, and a plot of its effects."""

from pathlib import Path
from typing import Any

import numpy as np

import jelm
from jelm.cli.describe import signed
from jelm.cli.saved import load_estimator, read_rows
from jelm.cli.terminal import show, show_json, show_table
from jelm.evaluation import Report, note
from jelm.explain.contributions import base_values, find_output, output_names
from jelm.explain.effects import Effects
from jelm.explain.listing import constant_values
from jelm.tables import Hints, Kind, TableError, counted, listed, quoted, spell


def run(
    model_path: Path,
    count: int,
    simplify_on: Path | None,
    hints: Hints,
    out: Path | None,
    plot: Path | None,
    output: str | None,
    as_json: bool,
) -> None:
    model = load_estimator(model_path)
    base_values(model._model)  # another method is refused before any file is read
    plotted = _output_named(model, output)
    if simplify_on is not None:
        model = _simplified(model, simplify_on, hints, count)
    if out is not None:
        jelm.save(out, model)
    rules, names = model.rules_, [_name(model, each) for each in output_names(model._model)]
    report = {
        "target": model.metadata_.get("target"),
        "unit": "log-odds" if hasattr(model, "classes_") else "target",
        "outputs": names,
        "members": len(model.n_neurons_),
        "fidelity": getattr(model, "fidelity_", None),
        "intercept": constant_values(model._model).tolist(),
        "base": base_values(model._model).tolist(),
        "total_rules": len(rules),
        "rules": (rules if hasattr(model, "fidelity_") else rules.head(count)).to_dict("records"),
        "out": out and str(out),
        "plot": plot and str(plot),
    }
    if plot is not None:
        if output is None and len(names) > 1:
            note(f"the plot is for {quoted(_name(model, plotted))}; --output chooses another")
        _plot(plot, model, plotted)
    if as_json:
        show_json(report)
    else:
        _show(report, model)


def _simplified(model: Any, file: Path, hints: Hints, count: int) -> Any:
    """If the file holds the target, a regressor's scorecard gets intervals."""
    target = model.metadata_.get("target")
    if target and file.is_file() and not hasattr(model, "classes_"):  # a pipe is read only once
        try:
            inputs, others, _ = read_rows(model, file, hints, {target: Kind.NUMBER})
        except TableError as error:
            note(f"the scorecard gets no intervals, since {error}")
        else:
            if (known := others[target].notna()).mean() >= 0.5:
                return model.simplify(inputs[known], count, y=others[target][known])
    return model.simplify(read_rows(model, file, hints, {}).inputs, count)


def _name(model: Any, output: Any) -> str:
    if isinstance(output, tuple):
        return f"{output[0] + 1}:{spell(output[1])}"
    if hasattr(model, "classes_"):
        return spell(output)
    several = len(output_names(model._model)) > 1
    return str(output + 1) if several else str(model.metadata_.get("target", "the prediction"))


def _output_named(model: Any, text: str | None) -> Any:
    outputs = output_names(model._model)
    if text is None:
        return outputs[0]
    if hasattr(model, "classes_") and not isinstance(model.classes_, list):
        outputs = model.classes_.tolist()
    named = {_name(model, output): output for output in outputs}
    if text not in named:
        raise ValueError(f"--output is one of {listed(list(named))}, not {quoted(text)}")
    return named[text]


def _plot(path: Path, model: Any, output: Any) -> None:
    from jelm.cli.effects_plot import Subject, save_effects

    name, has_classes = _name(model, output), hasattr(model, "classes_")
    if has_classes and "target" in model.metadata_:
        name = f"{model.metadata_['target']} = {name}"
    elif not has_classes and len(output_names(model._model)) > 1:
        name = f"target {name}"
    title = f"What moves {'the odds of ' * has_classes}{name}"
    if hasattr(model, "fidelity_"):
        title += f", in a model simplified to {counted(int(model.n_neurons_[0]), 'rule')}"
    effects = Effects(model._model, find_output(model._model, output))
    save_effects(path, title, model, effects, Subject(name, has_classes))


def _show(report: Report, model: Any) -> None:
    rules, names, several = report["rules"], report["outputs"], len(report["outputs"]) > 1
    subject = "each target" if several else names[0]
    if report["unit"] == "log-odds":
        subject = f"the log-odds of {'each class' if several else names[0]}"
        subject += f" in {report['target']}" if report["target"] else ""
    some = f"The {len(rules):,} strongest of " if len(rules) < report["total_rules"] else ""
    own = report["total_rules"] if report["fidelity"] is None else int(model.n_neurons_[0])
    more = f", then {len(rules) - own} for blanks and new labels" * (len(rules) > own)
    show(f"{some}{counted(own, 'rule')} for {subject}{more}", "bold")
    written = signed if report["fidelity"] is None else "{:+,.15g}".format  # a scorecard is exact
    rows = [
        [written(rule["effect"]), _share(rule["coverage"])]
        + ([_name(model, rule["output"])] if several else [])
        + [rule["rule"]]
        for rule in rules
    ]
    show_table(["effect", "rows", *["for"] * several, "rule"], rows, text_columns=(2, 3))
    show()
    starts = (written(value).removeprefix("+") for value in report["intercept"])
    starts = (f"{x} for {name}" if several else x for x, name in zip(starts, names, strict=True))
    show(f"Start from {', '.join(starts)}, and add the effect of each rule that holds.")
    if any("each " in rule["rule"] for rule in rules) and report["fidelity"] is not None:
        show('With "each", the effect counts once for each unit that a row is into the range.')
    if report["fidelity"] is not None and np.any(model._model.scale.floor == 0):
        show("A sum below 0 counts as 0.")
    if any("±" in rule["rule"] for rule in rules):
        show("A threshold with ± is gradual: across that range it goes from 10% to 90% true.")
    if model._model.linear:
        show("A trend or slopes are added as well. --plot includes them.")
    if report["fidelity"] is not None:
        show(
            f"This model is simplified. It follows the original's answers with an R² of "
            f"{report['fidelity']:.3f}, on the rows that it was simplified on."
        )
    elif report["members"] > 1:
        show(
            f"{report['members']} networks share each effect among many similar rules. "
            "For a few rules that stand alone, add --simplify FILE."
        )
    for what in ("out", "plot"):
        if report[what]:
            show(f"Saved {report[what]}")


def _share(share: float) -> str:
    return f"{share:.0%}" if 0.0095 <= share < 0.995 else f"{share:.1%}"
