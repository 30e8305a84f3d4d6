"""A Rule ELM's rules on the terminal. A scorecard's are all that its prediction is made of."""

from typing import Any

import numpy as np

from jelm.cli.describe import signed
from jelm.cli.saved import output_name
from jelm.cli.terminal import show, show_table
from jelm.evaluation import Report
from jelm.explain.contributions import output_names
from jelm.explain.listing import exactly, label, moment
from jelm.tables import counted
from jelm.tabular.cells import DAY
from jelm.tabular.fitted import Fitted
from jelm.tabular.linear import LinearPart


def show_rules(report: Report, model: Any) -> None:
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
        rows.append([*effects, percent(rule["coverage"]), *whose, rule["rule"]])
    show_table(
        [*header, "rows", *["for"] * marks, "rule"], rows, range(len(keys) + 1, len(keys) + 3)
    )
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
        show(
            f"This model is simplified. It follows the original's answers with an R² of "
            f"{report['fidelity']:.3f}, on the rows that it was simplified on."
        )
    elif report["members"] > 1:
        show(
            f"{report['members']} networks share each effect among many similar rules. "
            "For a few rules that stand alone, add --simplify FILE."
        )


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
    for period, *sizes in zip(part.periods, part.cosines, part.sines, strict=True):
        angle = f"(2π d / {period / units[0]:.9g})"
        rows += [
            [f"{sizes[0]:+,.7g}", f"times cos{angle}"],
            [f"{sizes[1]:+,.7g}", f"times sin{angle}"],
        ]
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


def percent(share: float) -> str:
    return f"{share:.0%}" if 0.0095 <= share < 0.995 else f"{share:.1%}"
