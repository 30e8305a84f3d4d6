"""`jelm check-device`: does the default backend give the CPU's answers, and how quickly?"""

import time
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
from numpy.typing import NDArray
from sklearn.datasets import make_friedman1

from jelm.cli.cache import use_compilation_cache
from jelm.cli.describe import Report
from jelm.cli.messages import Refusal
from jelm.cli.options import Method
from jelm.cli.terminal import Advance, part_of, progress, show, show_json, show_table
from jelm.estimators import ESTIMATORS

_TEST_ROWS = 1000
_ROUNDING = 1e-3  # of the target's standard deviation
_NEAR_TIES = 0.5  # of the test error: a near-tie picks another neuron, and the paths then part
_SAME_ERROR = 0.1


class Run(NamedTuple):
    predicted: NDArray[np.floating]
    seconds: float


def run(methods: Sequence[Method], rows: int, as_json: bool) -> None:
    use_compilation_cache()
    try:
        device, cpu = jax.devices()[0], jax.devices("cpu")[0]
    except RuntimeError as error:
        raise Refusal(f"JAX cannot start both its default backend and the CPU: {error}") from None
    x, y = make_friedman1(rows + _TEST_ROWS, noise=1.0, random_state=0)
    results = []
    for method in methods:
        with progress(f"Checking {method}") as advance:
            on_device, on_cpu = (
                _fit_on(place, method, x, y[:rows], part_of(advance, index, 2))
                for index, place in enumerate((device, cpu))
            )
        results.append({"method": method.value, **compare_runs(on_device, on_cpu, y[rows:])})

    report = {
        "jax": jax.__version__,
        "device": f"{device.platform} ({device.device_kind})",
        "accelerator": device.platform != "cpu",
        "rows": rows,
        "results": results,
    }
    (show_json if as_json else _show)(report)
    if failed := [result["method"] for result in results if result["agreement"] == "differs"]:
        raise Refusal(f"{report['device']} does not agree with the CPU on {', '.join(failed)}")


def _fit_on(device: Any, method: Method, x: Any, y: Any, advance: Advance) -> Run:
    """Fit the first rows, twice so that compiling is not timed, and predict the rest."""
    with jax.default_device(device):
        for attempt in range(2):
            start = time.perf_counter()
            model = ESTIMATORS[method][0](random_state=0)
            model.fit(x[: len(y)], y, progress=part_of(advance, attempt, 2))
            seconds = time.perf_counter() - start
        return Run(model.predict(x[len(y) :]), seconds)


def compare_runs(device: Run, cpu: Run, actual: NDArray[np.floating]) -> Report:
    gap = _rms(device.predicted - cpu.predicted)
    device_error, cpu_error = _rms(device.predicted - actual), _rms(cpu.predicted - actual)
    if gap == 0:
        agreement = "identical"
    elif gap < _ROUNDING * actual.std():
        agreement = "to rounding"
    elif gap < _NEAR_TIES * cpu_error and abs(device_error / cpu_error - 1) < _SAME_ERROR:
        agreement = "same accuracy"
    else:
        agreement = "differs"
    return {
        "agreement": agreement,
        "difference": gap / float(actual.std()),
        "device_rmse": device_error,
        "cpu_rmse": cpu_error,
        "device_seconds": device.seconds,
        "cpu_seconds": cpu.seconds,
    }


def _rms(values: NDArray[np.floating]) -> float:
    return float(np.sqrt(np.mean(values**2)))


def _show(report: Report) -> None:
    show(f"JAX {report['jax']}, default device {report['device']}, {report['rows']:,} rows", "bold")
    if not report["accelerator"]:
        show(
            "JAX sees no accelerator. Both runs are on the CPU, which shows only that fits repeat."
        )
    show()
    rows = [
        [
            result["method"],
            result["agreement"],
            f"{result['difference']:.1e}",
            *(f"{result[key]:.3f}" for key in ("device_rmse", "cpu_rmse")),
            *(f"{result[key]:.2f}" for key in ("device_seconds", "cpu_seconds")),
            f"{result['cpu_seconds'] / result['device_seconds']:.1f}x"
            if report["accelerator"]
            else "-",
        ]
        for result in report["results"]
    ]
    header = [
        "method",
        "agreement",
        "difference",
        "RMSE",
        "on CPU",
        "seconds",
        "on CPU",
        "speed-up",
    ]
    show_table(header, rows, text_columns=(0, 1))
