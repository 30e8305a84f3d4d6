"""`python -m experiments.compare`: every jelm method beside today's untuned peers."""

from experiments import command, runner
from experiments.command import WORKSPACE, Fresh, Methods, Out, Quick, Sets
from experiments.plans import COMPARISON
from experiments.reports import comparison


def main(
    quick: Quick = False,
    sets: Sets = None,
    methods: Methods = None,
    fresh: Fresh = False,
    out: Out = WORKSPACE,
) -> None:
    """Measure loss and time on the paper's sets and the development sets.

    Every result is saved as it comes. Run the same command again to resume.
    """
    plan, store = command.narrow(COMPARISON, quick, sets, methods), command.workspace(out)
    comparison.check(plan)
    runner.run(plan.jobs(), store, fresh=fresh)
    page = comparison.page(plan, store)
    comparison.draw(plan, store, out)
    command.deliver(out / "comparison.md", page, comparison.digest(plan, store))


if __name__ == "__main__":
    command.launch(main)
