"""Compare fits on a mesh with fits on one device. Device counts are fixed when a process starts.

Usage: mesh_worker.py                           four devices in this process
       mesh_worker.py PORT PROCESS [die]        one of two processes, joined on loopback
"""

import os
import sys

import jax
import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

import jelm
from tests.samples import METHODS, table


def join(port, process):
    address = f"127.0.0.1:{port}"
    jax.distributed.initialize(
        address,
        num_processes=2,
        process_id=process,
        coordinator_bind_address=address,
        cluster_detection_method="deactivate",
        heartbeat_timeout_seconds=30,
    )


def assert_same(fit, mesh, x):
    (model, info), (expected, expected_info) = fit(mesh=mesh), fit(mesh=None)
    assert_array_equal(info.num_neurons, expected_info.num_neurons)
    assert_allclose(jelm.predict(model, x), jelm.predict(expected, x), atol=1e-6)


def main(arguments):
    jax.config.update("jax_enable_x64", True)
    jax.config.update("jax_platforms", "cpu")
    jax.config.update("jax_num_cpu_devices", 1 if arguments else 4)
    if arguments:
        join(arguments[0], int(arguments[1]))
    mesh = jax.make_mesh((jax.device_count(),), ("devices",))
    assert mesh.size == (2 if arguments else 4)
    key, data = jax.random.key(0), jelm.Data(*table(rows=151))

    def rows_spread(method):
        assert_same(lambda mesh: jelm.fit(key, data, method, mesh=mesh), mesh, data.x)

    rows_spread(jelm.elm())
    if "die" in arguments:
        print("joined", flush=True)
        if arguments[1] == arguments[3]:
            os._exit(1)
        rows_spread(jelm.elm())
        return

    method = METHODS["dt_elm"]()
    assert_same(lambda mesh: jelm.fit_ensemble(key, data, method, 5, mesh=mesh), mesh, data.x)
    rows_spread(jelm.pool_elm())
    if not arguments:
        rows_spread(jelm.op_elm())
        for method in (jelm.elm(), jelm.pool_elm()):
            program = jax.jit(lambda *args: jelm.fit(*args, mesh=mesh)).lower(key, data, method)
            assert "all_reduce" in program.as_text()
        scales = np.array([1.0, 2.0])
        sweep = jax.vmap(lambda s: jelm.fit_ensemble(key, data, jelm.elm(scale=s), 3, mesh=mesh)[0])
        single, _ = jelm.fit_ensemble(key, data, jelm.elm(scale=2), 3)
        assert_allclose(sweep(scales).network.readout[1], single.network.readout, atol=1e-5)
    print("agreed", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
