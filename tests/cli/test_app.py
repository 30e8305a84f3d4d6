import subprocess
import sys

import pytest

from jelm.cli.options import MethodName
from jelm.estimators.named import ESTIMATORS


def test_help_loads_nothing_heavy():
    code = """
import sys
from jelm.cli import main
sys.argv = ["jelm", "fit", "--help"]
try:
    main()
finally:
    assert not {"jax", "pandas", "sklearn", "numpy"} & set(sys.modules)
"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=False)
    assert (done.returncode, done.stderr) == (0, "")
    assert "Score a model" in done.stdout


def test_every_estimator_is_offered():
    assert set(MethodName) == set(ESTIMATORS)


@pytest.mark.parametrize(
    "extra",
    [
        ["--method", "svm"],
        ["--seed", "-1"],
        ["--target", "area"],
        ["--frobnicate"],
        ["--group", "built", "--group", "garden"],
    ],
)
def test_a_bad_flag_is_a_usage_error(run, homes_csv, tmp_path, extra):
    outcome = run("fit", homes_csv, "--target", "price", "--out", tmp_path / "m.jelm", *extra)
    assert (outcome.status, outcome.out) == (2, "")
    assert extra[0].strip("-") in outcome.err
