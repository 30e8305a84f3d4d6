"""Every example in the README and the docs runs, and each tutorial shows what it says it does."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

import jelm

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parent.parent
DOCS = ROOT / "docs"
PAGES = [ROOT / "README.md", *sorted(DOCS.rglob("*.md"))]
TUTORIALS = sorted((DOCS / "tutorials").glob("*.md"))

# What each tutorial's text claims, in the names of its code.
CLAIMS = {
    "sweep": """
best = errors[:, -1].argmin()
assert errors[best, -1] < 0.5 * min(errors[0, -1], errors[-1, -1])
assert errors[best, -1] < 0.9 * jnp.mean((predictions[best] - y) ** 2)
""",
    "tuning": """
assert history[-1][0] < 0.02 < 0.1 < history[0][0]
assert log_scale[:2].min() > 0 > log_scale[2:].max()
""",
    "differential-equation": "assert error.max() < 1e-8",
    "deep-rvfl": "assert together[-1] < alone.min()",
    "own-readout": """
errors = [jnp.mean((jelm.predict(m, x) - truth) ** 2) for m in (jelm.load("robust.jelm"), plain)]
assert errors[0] < 0.01 < 0.1 < errors[1]
""",
    "expectile": """
errors = y - curves
below = errors.clip(max=0).sum(axis=1) / -jnp.abs(errors).sum(axis=1)
assert jnp.allclose(below, levels, atol=0.01)
assert (curves[0] - curves[2])[-100:].mean() > 2 * (curves[0] - curves[2])[:100].mean()
""",
    "drift": """
never, slowly, quickly = curves[:, -50:].mean(axis=1)
assert quickly < 0.02 < slowly < 0.3 < never
""",
    "stochastic-configuration": """
errors = {name: jnp.sqrt(jnp.mean((curve - truth) ** 2)) for name, curve in curves.items()}
assert errors["SCN"] < 0.006 < 0.03 < errors["ELM"]
assert jnp.allclose(jelm.predict(model, x), curves["SCN"], atol=0.01)
""",
    "inputs": """
assert jnp.flatnonzero(mask).tolist() == [3, 8, 15]
assert 0.04 < delta < flipped.min()
""",
    "rules": """
import jelm
short = jelm.load("short.jelm")
central, other = (short.predict(homes.assign(district=name)) for name in ("centre", "hills"))
assert np.allclose((central - other)[area > 130], 80_000, atol=8000)
assert np.allclose((central - other)[area < 110], 0, atol=8000)
older = short.predict(homes.assign(age=55)) - short.predict(homes.assign(age=45))
assert abs(older.mean() + 40_000) < 4000
reasons = pd.read_csv("prices.csv")[(area > 130) & (district == "centre")]
assert (reasons["reason_1"] + reasons["reason_2"]).str.contains("district = centre").mean() > 0.9
import sqlite3
database = sqlite3.connect(":memory:")
homes.to_sql("homes", database)
from_sql = pd.read_sql(open("model.sql").read(), database)["prediction"]
assert np.allclose(from_sql, pd.read_csv("prices.csv")["prediction"], rtol=1e-3)
""",
}


def name_of(page):
    return page.relative_to(ROOT).as_posix()


def examples(page):
    """A page's Python blocks, and its shell blocks that only call jelm, in order."""
    for language, code in re.findall(r"^```(\w+)\n(.*?)^```", page.read_text("utf-8"), re.M | re.S):
        commands = [line for line in code.replace("\\\n", "").splitlines() if line.strip()]
        if language == "python":
            yield code
        elif language == "sh" and all(line.startswith(("jelm ", "#")) for line in commands):
            yield f"import subprocess; subprocess.run(['bash', '-ec', {code!r}], check=True)"


def run(blocks, folder):
    (folder / "page.py").write_text("\n".join(blocks), "utf-8")
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    environment = os.environ | {"PATH": path, "MPLBACKEND": "agg"}
    result = subprocess.run(
        [sys.executable, "page.py"],
        cwd=folder,
        env=environment,
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert result.returncode == 0, result.stderr


@pytest.mark.parametrize(
    "page", [page for page in PAGES if page not in TUTORIALS and any(examples(page))], ids=name_of
)
def test_examples_run(page, tmp_path):
    run(examples(page), tmp_path)


@pytest.mark.parametrize("page", TUTORIALS, ids=name_of)
def test_a_tutorial_shows_its_claim_in_a_few_public_lines(page, tmp_path):
    code = "\n".join(examples(page))
    assert len([line for line in code.splitlines() if line]) <= 25
    assert set(re.findall(r"\bjelm\.(\w+)", code)) <= set(jelm.__all__)
    run([code, CLAIMS[page.stem]], tmp_path)
    assert (tmp_path / f"{page.stem}.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_reference_has_every_public_name_once():
    text = "".join(page.read_text("utf-8") for page in (DOCS / "reference").glob("*.md"))
    names = re.findall(r"^::: jelm\.(\w+)$", text, re.M)
    assert sorted(names) == sorted(set(jelm.__all__) - {"__version__"})
    assert [name for name in names if not getattr(jelm, name).__doc__] == []
