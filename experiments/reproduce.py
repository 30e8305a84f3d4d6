"""`python -m experiments.reproduce`: the paper's Tables 5.2 to 5.4, measured again."""

from experiments import command, runner
from experiments.command import WORKSPACE, Fresh, Methods, Out, Quick, Tables
from experiments.errors import StudyError
from experiments.plans import EBM, REPRODUCTION
from experiments.reports import reproduction


def main(
    quick: Quick = False,
    sets: Tables = None,
    methods: Methods = None,
    fresh: Fresh = False,
    out: Out = WORKSPACE,
) -> None:
    """Follow the paper's protocol, and set each figure beside the published one.

    Every result is saved as it comes. Run the same command again to resume.
    """
    plan, store = command.narrow(REPRODUCTION, quick, sets, methods), command.workspace(out)
    if EBM in plan.methods:
        raise StudyError(f"{EBM} runs on one split only, so it is for `make compare`.")
    runner.run(plan.jobs(), store, fresh=fresh)
    page, digest = reproduction.page(plan, store), reproduction.digest(plan, store)
    command.write_report(out / "tables.md", page, digest)


if __name__ == "__main__":
    command.launch(main)
