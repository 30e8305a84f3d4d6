"""`python -m experiments.reproduce`: the paper's Tables 5.2 to 5.4, measured again."""

from experiments import command, runner
from experiments.command import WORKSPACE, Fresh, Methods, Out, Quick, Tables
from experiments.errors import StudyError
from experiments.plans import EBM, REPRODUCTION
from experiments.reports import paper_tables, provenance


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
    sections = [
        "# The paper's tables",
        provenance.commits(provenance.commit_of_each(plan, store)),
        paper_tables.section(plan, store),
        provenance.section(plan, store),
    ]
    command.write_report(
        out / "tables.md", "\n\n".join(sections) + "\n", paper_tables.digest(plan, store)
    )


if __name__ == "__main__":
    command.launch(main)
