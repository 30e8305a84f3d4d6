"""Each claim's verdict, table and figure. A verdict only counts the sets where a check is true."""

from pathlib import Path

import pandas as pd

from experiments.claims.claim import Claim, Finding
from experiments.reports import figures, provenance
from experiments.reports.markdown import document, listing, table
from experiments.store import Store

Findings = dict[Claim, Finding]


def verdict(holds: pd.Series) -> str:
    if holds.all():
        return f"Holds on {len(holds)} of {len(holds)} sets"
    if not holds.any():
        return f"Fails on {len(holds)} of {len(holds)} sets"
    return f"Holds on {holds.sum()} of {len(holds)} sets; fails on {listing(holds.index[~holds])}"


def commits(findings: Findings, store: Store) -> str:
    numbered = {claim.title.split(".")[0]: claim for claim in findings}
    return provenance.commits({f"claim {n}": claim.commit(store) for n, claim in numbered.items()})


def digest(findings: Findings) -> str:
    lines = []
    for claim, finding in findings.items():
        lines.append(claim.title)
        lines.extend(
            f"   {check}:\n     {verdict(holds)}" for check, holds in finding.checks.items()
        )
    return "\n".join(lines)


def section(findings: Findings, tables: bool) -> str:
    """Each figure draws its claim's table, so the docs leave the `tables` out."""
    parts = []
    for claim, finding in findings.items():
        checks = (f"- {check}. **{verdict(holds)}.**" for check, holds in finding.checks.items())
        parts += [f"### {claim.title}", finding.text, "\n".join(checks)]
        if tables:
            rows = ([str(name), *row] for name, row in finding.table.iterrows())
            parts.append(table(["set", *map(str, finding.table.columns)], rows))
        parts.append(figures.link(f"claim-{claim.name}", "Each set's figures"))
    return "\n\n".join(parts)


def page(findings: Findings, store: Store) -> str:
    """The report of `make claims`."""
    return document("The paper's claims", commits(findings, store), section(findings, tables=True))


def draw(findings: Findings, folder: Path) -> None:
    for claim, finding in findings.items():
        figures.save(finding.figure, folder, f"claim-{claim.name}")
