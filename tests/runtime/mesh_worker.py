"""Compare fits on a mesh with fits on one device. Device counts are fixed when a process starts.

Usage: mesh_worker.py                           four devices in this process
       mesh_worker.py sweeps                    the same, with keys spread over them
       mesh_worker.py PORT PROCESS [die WHO]    one of two processes, joined on loopback
"""

import functools
import os
import sys
import time

import jax
import numpy as np
from jax.sharding import AxisType, NamedSharding, PartitionSpec
from numpy.testing import assert_allclose, assert_array_equal

import jelm
from tests.samples import METHODS, table

DIED = 17
KEY = np.zeros(2, np.uint32)
X, Y = table(rows=148)
DATA = jelm.Data(X, Y)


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


def assert_same(found, expected):
    (model, info), (expected_model, expected_info) = found, expected
    assert_array_equal(info.num_neurons, expected_info.num_neurons)
    assert_allclose(jelm.predict(model, X), jelm.predict(expected_model, X), atol=1e-6)


def on_four_devices(mesh):
    fit = functools.partial(jelm.fit, KEY, method=jelm.elm())
    ensemble = functools.partial(jelm.fit_ensemble, KEY, method=jelm.elm(), num_members=5)
    for call in (fit, ensemble):
        expected = call(DATA)
        with jax.set_mesh(mesh):
            results = [call(DATA), call(DATA, mesh=mesh)]
            inside = jelm.predict(results[0][0], X)
        assert_allclose(inside, jelm.predict(expected[0], X), atol=1e-6)
        for kind in (AxisType.Explicit, AxisType.Auto):
            own = jax.make_mesh((4,), ("devices",), (kind,))
            rows = jax.device_put(DATA, NamedSharding(own, PartitionSpec("devices")))
            results += [call(rows), call(rows, mesh=own)]
            assert_allclose(jelm.predict(results[-1][0], rows.x), inside, atol=1e-6)
        for result in results:
            assert len(result[0].network.readout.devices()) == 4
            assert_same(result, expected)

    second = jax.devices()[1]
    with jax.default_device(second):
        results = [fit(DATA), ensemble(DATA)]
    for model, _ in (*results, fit(jax.device_put(DATA, second))):
        assert model.network.readout.devices() == {second}

    for method in (jelm.elm(), jelm.op_elm()):
        program = jax.jit(functools.partial(jelm.fit, mesh=mesh)).lower(KEY, DATA, method)
        assert "all_reduce" in program.as_text()
    for method in (jelm.op_elm(), jelm.pool_elm()):
        assert_same(jelm.fit(KEY, DATA, method, mesh=mesh), jelm.fit(KEY, DATA, method))
    rules = functools.partial(jelm.fit_ensemble, KEY, DATA, jelm.rule_elm(max_neurons=8), 5)
    assert_same(rules(mesh=mesh), rules())
    sweep = jax.vmap(lambda s: jelm.fit_ensemble(KEY, DATA, jelm.elm(scale=s), 5, mesh=mesh)[0])
    found = np.asarray(sweep(np.array([2.0, 1.0])).network.readout)
    assert_allclose(found[1], ensemble(DATA)[0].network.readout, atol=1e-5)


def sweeps():
    """Each device fits for its own keys. Compiling is dear, so most methods are only traced."""
    jax.config.update("jax_num_cpu_devices", 4)
    jax.config.update("jax_enable_x64", True)
    mesh, own = jax.make_mesh((4,), ("runs",)), PartitionSpec("runs")
    keys = jax.random.split(jax.random.key(0), 4)
    spread = jax.device_put(keys, NamedSharding(mesh, own))
    by_device = functools.partial(jax.shard_map, mesh=mesh, in_specs=own, out_specs=own)
    ensemble = functools.partial(jelm.fit_ensemble, num_members=2)

    def sweep_of(fit, method):
        return jax.vmap(lambda key: jelm.predict(fit(key, DATA, method)[0], X))

    for make in METHODS.values():
        sweep = sweep_of(jelm.fit, make())
        for run in sweep, by_device(sweep):
            jax.eval_shape(run, spread)
    pairs = jax.vmap(lambda key: sweep_of(ensemble, jelm.elm())(jax.random.split(key)))
    for run in pairs, by_device(pairs):
        jax.eval_shape(run, spread)
    sweep = sweep_of(jelm.fit, jelm.loo_ielm())
    expected = [jelm.predict(jelm.fit(key, DATA, jelm.loo_ielm())[0], X) for key in keys]
    assert_allclose(jax.jit(by_device(sweep))(spread), expected, atol=1e-6)
    with jax.set_mesh(mesh):
        assert_allclose(jax.jit(sweep)(spread), expected, atol=1e-6)

    def slope(wrap, keys):
        def total(scale):
            return wrap(sweep_of(jelm.fit, jelm.elm(scale=scale, ridge=1.0)))(keys).sum(axis=0)[0]

        return jax.jit(jax.grad(total))(1.0)

    auto = jax.make_mesh((4,), ("runs",), (AxisType.Auto,))
    found = slope(functools.partial(by_device, mesh=auto), keys)
    assert_allclose(found, slope(lambda sweep: sweep, keys), rtol=1e-6)
    print("agreed", flush=True)


def main(arguments):
    jax.config.update("jax_enable_x64", True)
    jax.config.update("jax_platforms", "cpu")
    jax.config.update("jax_num_cpu_devices", 1 if arguments else 4)
    if arguments:
        join(arguments[0], int(arguments[1]))
    mesh = jax.make_mesh((jax.device_count(),), ("devices",))
    assert mesh.size == (2 if arguments else 4)

    fit = functools.partial(jelm.fit, KEY, jelm.Data(X[1:], Y[1:]), jelm.elm())  # uneven shares
    assert_same(fit(mesh=mesh), fit())
    print("fitted together", flush=True)
    if "die" in arguments:
        if arguments[1] == arguments[3]:
            time.sleep(3)  # until the other has said so too
            os._exit(DIED)
        jax.block_until_ready(fit(mesh=mesh))
        print("fitted alone", flush=True)
        return

    ensemble = functools.partial(jelm.fit_ensemble, KEY, DATA, jelm.dt_elm(patience=400), 5)
    assert_same(ensemble(mesh=mesh), ensemble())
    if not arguments:
        on_four_devices(mesh)
    print("agreed", flush=True)


if __name__ == "__main__":
    sweeps() if sys.argv[1:] == ["sweeps"] else main(sys.argv[1:])
