"""`jelm demo` and `jelm check-device`: fits that need no file, and show that jelm works here."""

import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import jax
import numpy as np
from sklearn.datasets import load_breast_cancer, make_friedman1
from sklearn.model_selection import train_test_split

import jelm
from jelm.cli import describe
from jelm.cli.options import CheckDevice, Demo, MethodName
from jelm.cli.terminal import Advance, part_of, progress, show, show_json, show_table
from jelm.estimators.named import ESTIMATORS
from jelm.evaluation import Report
from jelm.tabular.cells import Floats

PUBLISHED_ACCURACY = 0.968  # Yu et al., Neurocomputing 129 (2014): the mean of ten splits
TRAINING_ROWS = 379  # as in the paper

_MEMBERS = 4
_TEST_ROWS = 1000
_ROUNDING = 1e-3  # of the target's standard deviation
_NEAR_TIES = 0.5  # of the test error: a near-tie picks another neuron, and the paths then part
_SAME_ERROR = 0.1


def demo(args: Demo) -> None:
    """The paper's method on one of the paper's data sets, which scikit-learn ships."""
    x, y = load_breast_cancer(return_X_y=True)
    parts = train_test_split(x, y, train_size=TRAINING_ROWS, stratify=y, random_state=args.seed)
    x_train, x_test, y_train, y_test = parts
    with progress("Growing the ensemble") as advance:
        model, start = jelm.DTELMClassifier(random_state=args.seed), time.perf_counter()
        model.fit(x_train, y_train, progress=advance)
        seconds = time.perf_counter() - start
    accuracy = float(model.score(x_test, y_test))

    if args.json:
        scores = {"accuracy": accuracy, "published_accuracy": PUBLISHED_ACCURACY}
        show_json({**scores, **describe.model_report(model), "seconds": seconds})
        return
    show("Ensemble DT-ELM on the Wisconsin breast cancer data", "bold")
    show(f"(Wolberg, Street and Mangasarian): {len(y_train)} training rows, {x.shape[1]} inputs")
    show()
    show(f"  accuracy   {accuracy:.1%} on {len(y_test)} held-out rows (one split; try --seed)")
    show(f"  published  {PUBLISHED_ACCURACY:.1%} (the mean of ten splits)")
    show(f"  size       {describe.size_phrase(model)}")
    show(f"  stopped    {describe.stop_phrase(model)}")
    show(f"  time       {seconds:.1f} s, including any compiling")
    show()
    show("Next, your own table: jelm fit FILE --target COL --out model.jelm")


class TimedFit(NamedTuple):
    predicted: Floats
    seconds: float


def check_device(args: CheckDevice) -> None:
    """Whether the default backend gives the CPU's answers, and how quickly.

    An accelerator also solves an ensemble's members together, as one `vmap`, where a CPU takes
    them in turn. That is compared too, and on any device.
    """
    try:
        device, cpu = jax.devices()[0], jax.devices("cpu")[0]
    except RuntimeError as error:
        fault = f"JAX cannot start both its default backend and the CPU: {error}"
        raise ValueError(fault) from None
    x, y = make_friedman1((rows := args.rows) + _TEST_ROWS, noise=1.0, random_state=0)
    known, actual, results = y[:rows], y[rows:], []
    for method in dict.fromkeys(args.methods or MethodName):
        with progress(f"Checking {method}") as advance:
            on_device = _fit_on(device, method, x, known, part_of(advance, 0, 4))
            on_cpu = _fit_on(cpu, method, x, known, part_of(advance, 1, 4))
            together = _fit_members(_MEMBERS, method, x, known, part_of(advance, 2, 4))
            in_turn = _fit_members(1, method, x, known, part_of(advance, 3, 4))
        devices = compare_fits(actual, device=on_device, cpu=on_cpu)
        schedule = compare_fits(actual, together=together, in_turn=in_turn)
        results.append({"method": method.value, **devices, "schedule": schedule})

    report: Report = {"jax": jax.__version__, "device": f"{device.platform} ({device.device_kind})"}
    report |= {"accelerator": device.platform != "cpu", "rows": rows, "results": results}
    (show_json if args.json else _show_device)(report)
    if failed := ", ".join(r["method"] for r in results if r["agreement"] == "differs"):
        raise ValueError(f"{report['device']} does not agree with the CPU on {failed}")
    if failed := ", ".join(r["method"] for r in results if r["schedule"]["agreement"] == "differs"):
        raise ValueError(f"members together do not agree with members in turn on {failed}")


def _fit_on(device: Any, method: MethodName, x: Floats, y: Floats, advance: Advance) -> TimedFit:
    """Fit an estimator on the rows that `y` covers, and predict the rest."""
    model = ESTIMATORS[method][0](random_state=0)
    with jax.default_device(device):
        _, seconds = _timed(partial(model.fit, x[: len(y)], y), advance)
        return TimedFit(model.predict(x[len(y) :]), seconds)


def _fit_members(chunk: int, method: MethodName, x: Floats, y: Floats, step: Advance) -> TimedFit:
    """The same for a small ensemble on the default device, `chunk` members at a time."""
    problem = jax.random.key(0), jelm.Data(x[: len(y)], y), getattr(jelm, method.name.lower())()
    fit = partial(jelm.fit_ensemble, *problem, _MEMBERS, chunk_size=chunk)
    (model, _), seconds = _timed(fit, step)
    return TimedFit(np.asarray(jelm.predict(model, x[len(y) :])), seconds)


def _timed(fit: Callable[..., Any], advance: Advance) -> tuple[Any, float]:
    """Fit twice, so that compiling is not timed."""
    jax.block_until_ready(fit(progress=part_of(advance, 0, 2)))
    start = time.perf_counter()
    return jax.block_until_ready(fit(progress=part_of(advance, 1, 2))), time.perf_counter() - start


def compare_fits(actual: Floats, **fits: TimedFit) -> Report:
    """How far the first of two fits is from the second. Their names begin the report's keys."""
    checked, trusted = fits.values()
    gap = _rms(checked.predicted - trusted.predicted)
    error, trusted_error = _rms(checked.predicted - actual), _rms(trusted.predicted - actual)
    if gap == 0:
        agreement = "identical"
    elif gap < _ROUNDING * actual.std():
        agreement = "to rounding"
    elif gap < _NEAR_TIES * trusted_error and abs(error / trusted_error - 1) < _SAME_ERROR:
        agreement = "same accuracy"
    else:
        agreement = "differs"
    errors = {f"{name}_rmse": _rms(fit.predicted - actual) for name, fit in fits.items()}
    seconds = {f"{name}_seconds": fit.seconds for name, fit in fits.items()}
    return {"agreement": agreement, "difference": gap / float(actual.std()), **errors, **seconds}


def _rms(values: Floats) -> float:
    return float(np.sqrt(np.mean(values**2)))


def _show_device(report: Report) -> None:
    show(f"JAX {report['jax']}, default device {report['device']}, {report['rows']:,} rows", "bold")
    if not report["accelerator"]:
        show("JAX sees no accelerator. Both runs are on the CPU, and show only that fits repeat.")
    show()
    _show_agreement(report["results"], ("device", "cpu"), "on CPU", report["accelerator"])
    show()
    show(f"{_MEMBERS} members together, as an accelerator solves them, and in turn", "bold")
    show()
    schedules = [result | result["schedule"] for result in report["results"]]
    _show_agreement(schedules, ("together", "in_turn"), "in turn", speed=True)


def _show_agreement(results: list[Report], names: Sequence[str], second: str, speed: bool) -> None:
    rows = []
    for result in results:
        seconds = [result[f"{name}_seconds"] for name in names]
        row = [result["method"], result["agreement"], f"{result['difference']:.1e}"]
        row += [f"{result[f'{name}_rmse']:.3f}" for name in names]
        row += [f"{each:.2f}" for each in seconds]
        rows.append([*row, f"{seconds[1] / seconds[0]:.1f}x" if speed else "-"])
    header = ["method", "agreement", "difference", "RMSE", second, "seconds", second, "speed-up"]
    show_table(header, rows, text_columns=(0, 1))
