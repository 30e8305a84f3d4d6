"""`python -m experiments.compare`: every jelm method beside today's untuned peers."""

from experiments import command, runner
from experiments.command import WORKSPACE, Fresh, Methods, Out, Quick, Tables, Untimed
from experiments.datasets import DATASETS
from experiments.errors import StudyError
from experiments.methods import METHODS
from experiments.plans import COMPARISON, Plan
from experiments.reports import comparison


def main(
    quick: Quick = False,
    sets: Tables = None,
    methods: Methods = None,
    fresh: Fresh = False,
    untimed: Untimed = False,
    out: Out = WORKSPACE,
) -> None:
    """Measure loss and time on the paper's sets, the everyday tables and the development sets.

    Every result is saved as it comes. Run the same command again to resume.
    """
    plan, store = command.narrow(COMPARISON, quick, sets, methods), command.workspace(out)
    _check(plan)
    runner.run(plan.jobs(), store, fresh=fresh, timed=not untimed)
    page = comparison.page(plan, store)
    comparison.draw(plan, store, out)
    command.write_report(out / "comparison.md", page, comparison.digest(plan, store))


def _check(plan: Plan) -> None:
    """Refuse, before any work, a method that would have no loss to compare."""
    for name in (name for name in plan.sets if DATASETS[name].classify):
        for learner in (METHODS[method] for method in plan.methods):
            if not hasattr(learner.classifier(0), "predict_proba"):
                raise StudyError(
                    f"{learner.label} gives no probabilities, so it has no Brier score on {name}. "
                    "`make reproduce` compares accuracy."
                )


if __name__ == "__main__":
    command.launch(main)
