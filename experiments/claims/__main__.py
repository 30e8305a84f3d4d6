"""`python -m experiments.claims`: put the paper's claims to the test."""

from typing import Annotated

import typer

from experiments import command, runner
from experiments.claims import CLAIMS
from experiments.command import QUICK_SPLITS, WORKSPACE, Fresh, Out, Quick, Sets
from experiments.errors import StudyError
from experiments.plans import REPRODUCTION
from experiments.reports import verdicts

QUICK_SETS = ("servo",)  # every set compiles its own programs, which is most of a quick run

Names = Annotated[
    str | None, typer.Option(help=f"Any of {', '.join(CLAIMS)}, separated by commas.")
]


def main(
    quick: Quick = False,
    sets: Sets = None,
    claims: Names = None,
    fresh: Fresh = False,
    out: Out = WORKSPACE,
) -> None:
    """Measure each claim, and give it a verdict and a figure.

    Every result is saved as it comes. Run the same command again to resume.
    """
    store = command.workspace(out)
    default_sets = QUICK_SETS if quick else REPRODUCTION.sets
    scope = default_sets if sets is None else command.choose("--sets", sets, REPRODUCTION.sets)
    splits = QUICK_SPLITS if quick else REPRODUCTION.splits
    chosen = []
    for name in CLAIMS if claims is None else command.choose("--claims", claims, CLAIMS):
        claim = CLAIMS[name].within(scope, splits)
        if all(experiment.sets for experiment in claim.experiments):
            chosen.append(claim)
        else:
            runner.console.print(f"Leaving out {name}, which uses none of these sets.")
    if not chosen:
        raise StudyError("none of these claims uses these sets.")
    experiments = {e.series: e for claim in chosen for e in claim.experiments}
    runner.run([job for e in experiments.values() for job in e.jobs()], store, fresh=fresh)
    findings = {claim: claim.finding(store) for claim in chosen}
    verdicts.draw(findings, out)
    command.write_report(
        out / "claims.md", verdicts.page(findings, store), verdicts.digest(findings)
    )


if __name__ == "__main__":
    command.launch(main)
