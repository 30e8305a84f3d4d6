"""`python -m experiments.accelerator`: ensembles on JAX's default device, beside the CPU."""

import json
from typing import Any

import jax
import numpy as np

import jelm
from experiments import command, environment
from experiments.bench.measure import friedman, seconds
from experiments.command import WORKSPACE, Out
from experiments.errors import StudyError
from experiments.reports import markdown
from experiments.store import write_text

ROWS = 2000
METHODS = {"DT-ELM": jelm.dt_elm(), "Rule ELM": jelm.rule_elm()}


def measure(name: str, members: int, device: Any) -> dict[str, float]:
    """The seconds of a first fit, which compiles, and of a second with another key."""
    (x, y), (x_test, y_test) = friedman(ROWS), friedman(ROWS, seed=1)
    models = []

    def fit(seed: int) -> None:
        fitted = jelm.fit_ensemble(jax.random.key(seed), jelm.Data(x, y), METHODS[name], members)
        models.append(jax.block_until_ready(fitted[0]))

    with jax.default_device(device):
        first, warm = seconds(fit, 0), seconds(fit, 1)
        mse = np.mean((np.asarray(jelm.predict(models[-1], x_test)) - y_test) ** 2)
    return {"first": first, "warm": warm, "mse": float(mse)}


def main(method: str = ",".join(METHODS), members: str = "1,50,500", out: Out = WORKSPACE) -> None:
    """Fit Friedman's first problem on both devices. Results are saved after every fit."""
    devices = jax.devices()[0], jax.devices("cpu")[0]
    if devices[0].platform == "cpu":
        raise StudyError("JAX has found no accelerator.")
    results: list[dict[str, Any]] = []
    saved = {"environment": environment.describe(), "results": results}
    for count in map(int, members.split(",")):
        for name in command.choose("--method", method, METHODS):
            for device in devices:
                case = {"method": name, "members": count, "device": device.device_kind}
                results.append(case | measure(name, count, device))
                write_text(out / "accelerator.json", json.dumps(saved, indent=1) + "\n")
    rows = [[f"{v:.3g}" if isinstance(v, float) else str(v) for v in r.values()] for r in results]
    print(markdown.table(list(results[0]), rows))


if __name__ == "__main__":
    command.launch(main)
