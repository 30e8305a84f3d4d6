"""The whole of docs/results.md. Its wording is in template.md, beside this file."""

import re
from pathlib import Path
from string import Template

from experiments import ablation, environment
from experiments.bench.coverage import SEEDS
from experiments.claims import CLAIMS
from experiments.methods import FEWER_MEMBERS, LARGE_ROWS, OURS
from experiments.plans import COMPARISON, EVERYDAY_SPLITS, REPRODUCTION
from experiments.reports import benchmarks, comparison, provenance, reproduction, verdicts
from experiments.reports.markdown import listing
from experiments.store import Record, Store

TEMPLATE = Path(__file__).with_name("template.md")


def page(findings: verdicts.Findings, store: Store) -> str:
    parts, ablations = store.benchmarks(), store.ablations()
    compared = comparison.measured(COMPARISON, store)
    others = [name for name in (*compared.methods, *REPRODUCTION.methods) if name not in OURS]
    paper_commits = provenance.commit_of_each(REPRODUCTION, store).values()
    paper_commit = environment.require_one("commit", paper_commits, "the paper's tables")
    environments = {
        "the comparison": provenance.environments(compared, store),
        "the ablations": [result["environment"] for result in ablations.values()],
        "the paper's tables": provenance.environments(REPRODUCTION, store),
        "the claims": [each for claim in CLAIMS.values() for each in claim.environments(store)],
        "the benchmarks": [result["environment"] for result in parts.values()],
    }
    text = Template(TEMPLATE.read_text(encoding="utf-8")).substitute(
        **comparison.published(compared, store),
        splits=COMPARISON.splits,
        everyday_splits=EVERYDAY_SPLITS,
        fewer_members=FEWER_MEMBERS,
        large_rows=f"{LARGE_ROWS:,}",
        comparison_commits=provenance.commits(provenance.commit_of_each(compared, store)),
        ablation_rows=f"{ablation.LARGE:,}",
        ablation_splits=ablation.SPLITS,
        pool_ablation=_ablation(ablations["pool-elm"]),
        rule_ablation=_ablation(ablations["rule-elm"]),
        rule_members=ablation.RULE_MEMBERS,
        rule_sets=listing(ablations["rule-elm"]["sets"]),
        **reproduction.published(store),
        paper_splits=REPRODUCTION.splits,
        paper_commits=provenance.commits({"": paper_commit}),
        claims=verdicts.section(findings, tables=False),
        claim_commits=verdicts.commits(findings, store),
        **{name: benchmarks.PARTS[name](result["figures"]) for name, result in parts.items()},
        seeds=SEEDS,
        bench_commits=benchmarks.commits(parts),
        setups=provenance.setups(others),
        machines=provenance.machines(environments),
    )
    return re.sub(r"\n{3,}", "\n\n", text)  # where a method has no results


def _ablation(result: Record) -> str:
    commit = provenance.commits({"": result["environment"]["commit"]})
    return f"{ablation.report(result['sets'])}\n\n{commit}"
