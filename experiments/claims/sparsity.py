"""Does a DT-ELM have less than half the neurons of an OP-ELM?"""

import pandas as pd

from experiments.claims.claim import Claim, Finding, Results, table_runs
from experiments.published import PUBLISHED
from experiments.reports import figures
from experiments.reports.markdown import averages, ratio


def judge(dt_elm: Results, op_elm: Results) -> Finding:
    size, rival = dt_elm.mean("neurons")[0], op_elm.mean("neurons")[0]
    printed = PUBLISHED["neurons"].unstack("method").loc[size.index]
    shares = pd.DataFrame(
        {
            "ours / our OP-ELM": size / rival,
            "ours / published OP-ELM": size / printed["op-elm"],
            "published / published": printed["dt-elm"] / printed["op-elm"],
        }
    )
    here, against_printed, _ = (shares[column] for column in shares)
    figure, (axes,) = figures.panels()
    figures.dots(axes, shares, "neurons of a DT-ELM / of an OP-ELM", guide=0.5)
    return Finding(
        {
            "A member has less than half the neurons of our OP-ELM": here < 0.5,
            "A member has less than half the neurons of the published OP-ELM": against_printed
            < 0.5,
        },
        f"A member has {averages(here)} of our OP-ELM's neurons, and {averages(against_printed)} "
        "of the published one's. But the errors in Table 5.2 are those of fifty members.",
        shares.map(ratio),
        figure,
    )


CLAIM = Claim(
    "sparsity",
    "5. Less than half the neurons of OP-ELM",
    (table_runs("dt-elm"), table_runs("op-elm")),
    judge,
)
