"""Each claim's verdict, table and figure. A verdict only counts the sets where a check is true."""

from pathlib import Path

import pandas as pd

from experiments.claims.claim import Claim, Finding
from experiments.reports import figures
from experiments.reports.markdown import listing, table

Findings = dict[Claim, Finding]


def verdict(holds: pd.Series) -> str:
    if holds.all():
        return f"Holds on {len(holds)} of {len(holds)} sets"
    if not holds.any():
        return f"Fails on {len(holds)} of {len(holds)} sets"
    return f"Holds on {holds.sum()} of {len(holds)} sets; fails on {listing(holds.index[~holds])}"


def overview(findings: Findings) -> str:
    rows = [
        [claim.title if i == 0 else "", check, verdict(holds)]
        for claim, finding in findings.items()
        for i, (check, holds) in enumerate(finding.checks.items())
    ]
    return table(["claim", "our test of it", "verdict"], rows, text_columns=3)


def digest(findings: Findings) -> str:
    lines = []
    for claim, finding in findings.items():
        lines.append(claim.title)
        lines.extend(
            f"   {check}:\n     {verdict(holds)}" for check, holds in finding.checks.items()
        )
    return "\n".join(lines)


def section(findings: Findings) -> str:
    return "\n\n".join(_one_claim(claim, finding) for claim, finding in findings.items())


def draw(findings: Findings, folder: Path) -> None:
    for claim, finding in findings.items():
        figures.save(finding.figure, folder, f"claim-{claim.name}")


def _one_claim(claim: Claim, finding: Finding) -> str:
    rows = ([str(name), *row] for name, row in finding.table.iterrows())
    parts = [
        f"### {claim.title}",
        finding.text,
        table(["set", *map(str, finding.table.columns)], rows),
        figures.link(f"claim-{claim.name}", "The table above, drawn"),
    ]
    return "\n\n".join(parts)
