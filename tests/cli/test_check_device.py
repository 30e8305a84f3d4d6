import jax
import numpy as np
import pytest

import jelm
from jelm.cli import checks
from jelm.cli.checks import TimedFit, compare_fits

FLAGS = ("check-device", "--method", "elm", "--rows", 100)
RIGHT, WRONG = TimedFit(np.zeros(1000), 1.0), TimedFit(np.full(1000, np.nan), 1.0)


@pytest.mark.skipif(jax.default_backend() != "cpu", reason="there is an accelerator")
def test_a_lone_cpu_checks_the_schedule_but_is_not_passed_off_as_a_device(run, monkeypatch):
    chunks, fit_ensemble = [], jelm.fit_ensemble

    def spy(*arguments, **options):
        chunks.append(options.get("chunk_size"))
        return fit_ensemble(*arguments, **options)

    monkeypatch.setattr(jelm, "fit_ensemble", spy)
    outcome = run(*FLAGS)
    assert outcome.status == 0
    assert "no accelerator" in outcome.out
    device, schedule = (line for line in outcome.out.splitlines() if line.startswith("  elm"))
    assert "identical" in device
    assert "identical" in schedule or "to rounding" in schedule
    assert {1, 4} <= set(chunks)


@pytest.mark.parametrize(
    ("fits", "message"),
    [
        ([WRONG, RIGHT, RIGHT, RIGHT], "does not agree with the CPU on elm"),
        ([RIGHT, RIGHT, WRONG, RIGHT], "do not agree with members in turn on elm"),
    ],
)
def test_a_device_or_a_schedule_that_differs_fails(run, monkeypatch, fits, message):
    remaining = iter(fits)
    for name in ("_fit_on", "_fit_members"):
        monkeypatch.setattr(checks, name, lambda *_: next(remaining))
    outcome = run(*FLAGS, "--json")
    assert outcome.status == 1
    assert '"difference": null' in outcome.out
    for key in ("device_rmse", "cpu_rmse", "device_seconds", "cpu_seconds", "in_turn_rmse"):
        assert key in outcome.out
    assert message in outcome.err


@pytest.mark.parametrize(
    ("gap", "verdict"),
    [(0, "identical"), (1e-5, "to rounding"), (0.02, "same accuracy"), (0.2, "differs")],
)
def test_verdicts(gap, verdict):
    actual, error, noise = np.random.default_rng(0).normal(size=(3, 1000))
    cpu = actual + 0.1 * error
    fits = {"device": TimedFit(cpu + gap * noise, 1), "cpu": TimedFit(cpu, 1)}
    assert compare_fits(actual, **fits)["agreement"] == verdict
