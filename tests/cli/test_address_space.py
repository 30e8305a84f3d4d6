import subprocess
import sys

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the limit")


def under_limit(kilobytes, *arguments):
    command = [sys.executable, "-c", "from jelm.cli import main; main()", *map(str, arguments)]
    limited = ["sh", "-c", f'ulimit -v {kilobytes} && exec "$@"', "sh", *command]
    return subprocess.run(limited, capture_output=True, text=True, check=False)


def test_too_low_a_limit_is_one_line_and_help_still_works():
    refused = under_limit(500_000, "demo")
    (line,) = refused.stderr.splitlines()
    assert (refused.returncode, refused.stdout) == (1, "")
    assert line.startswith("error: jelm needs about")
    assert "GB of address space here, and the limit is 0.51 GB" in line
    assert under_limit(500_000, "fit", "--help").returncode == 0


@pytest.mark.slow
def test_the_limit_that_the_message_asks_for_is_enough(homes_csv, tmp_path):
    fit = "fit", homes_csv, "--target", "price", "--out", tmp_path / "model.jelm"
    asked = under_limit(500_000, *fit).stderr.split()[-1]
    done = under_limit(asked, *fit)
    assert done.returncode == 0, done.stderr
