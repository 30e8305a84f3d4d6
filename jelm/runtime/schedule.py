"""The order in which an ensemble's members are solved: in turn, on threads, or in lockstep.

Under `vmap`, every loop waits for the slowest member and no branch is skipped. That suits an
accelerator, which one member would leave idle, but not a CPU.
"""

from typing import Any, NamedTuple

import jax
import numpy as np
from jax import lax
from jaxtyping import Array

from jelm.core.driver import Driver
from jelm.core.indexing import ceil_div
from jelm.core.neighbours.brute_force import MOST_QUERIES
from jelm.core.neighbours.criterion import DEFAULT_ROWS
from jelm.core.settings import reproducible
from jelm.core.types import Key, Method, Problem, Solution
from jelm.runtime import compiler, devices, host, memory
from jelm.runtime.lockstep import Stacked, stack, to_numpy
from jelm.runtime.mesh import rejoin, split_evenly


class Member(NamedTuple):
    key: Key
    problem: Problem
    method: Method


def most_on_accelerator(method: Method, rows: Any, device: Any) -> int:
    """How many members `device` has room to solve at once, on a `Data` or a `Problem`."""
    distances = 2 * MOST_QUERIES * min(len(rows.x), DEFAULT_ROWS)  # the Delta Test's large blocks
    each = _working_bytes(method, rows) + distances * rows.x.dtype.itemsize
    return max(memory.accelerator_bytes(device) // each, 1)


def solve(member: Member, driver: Driver) -> Solution:
    with reproducible():
        return member.method.solve(member.key, member.problem, driver)


def members_traced(problem: Problem, method: Method, chunk_size: int, keys: Key) -> Solution:
    """Solve `chunk_size` members at a time, as part of one pure program."""

    def of_key(key: Key) -> Solution:
        return solve(Member(key, problem, method), Driver())

    if chunk_size == 1:
        return lax.map(of_key, keys)  # type: ignore[no-any-return]
    chunks = split_evenly(len(keys), ceil_div(len(keys), chunk_size))
    return rejoin(lax.map(jax.vmap(of_key), keys[chunks]), len(keys))  # type: ignore[no-any-return]


def members_on_host(
    key: Key,
    problems: list[Problem],
    method: Method,
    chunk_size: int,
    workers: int,
    progress: host.Progress | None,
) -> Solution:
    """Solve a member for each problem, in a plain call. The results are NumPy arrays."""
    devices.refuse_after_fork()
    count, first = len(problems), problems[0]
    with reproducible():
        bits = np.asarray(compiler.compiled(_split, optimise=False)(key, np.zeros(count, bool)))

    def keys(which: Any) -> Key:
        return jax.random.wrap_key_data(bits[which], impl=jax.random.key_impl(key))  # type: ignore[no-any-return]

    if min(chunk_size, count) == 1:
        members = [Member(keys(i), problem, method) for i, problem in enumerate(problems)]
        if count > 1 and first.on_accelerator:
            workers = min(workers, most_on_accelerator(method, first, devices.device_of(first)))
        elif count > 1:
            workers = memory.affordable(_working_bytes(method, first), workers)
        return stack(host.run_jobs(solve, members, workers, progress))  # type: ignore[no-any-return]

    chunks = split_evenly(count, ceil_div(count, chunk_size))
    jobs = [Member(Stacked(keys(c)), _stacked(problems, c), method) for c in chunks]  # type: ignore[arg-type]
    solved = [to_numpy(each, chunks.shape[1]) for each in host.run_jobs(solve, jobs, 1, progress)]
    return rejoin(stack(solved), count)  # type: ignore[no-any-return]


def _split(key: Key, members: Array) -> Array:
    return jax.random.key_data(jax.random.split(key, len(members)))


def _working_bytes(method: Method, rows: Any) -> int:
    length, inputs = rows.x.shape
    in_float32 = method.working_bytes(length, inputs, rows.y.size // length)
    return in_float32 * rows.x.dtype.itemsize // 4  # type: ignore[no-any-return]


def _stacked(problems: list[Problem], chunk: Any) -> Problem:
    """The problems of a chunk as one. They differ at most in their row weights."""
    same = all(problem.weight is problems[0].weight for problem in problems)
    names = () if same else ("weight", "num_rows", "effective_rows")
    own = {name: Stacked(stack([getattr(problems[i], name) for i in chunk])) for name in names}
    return problems[0]._replace(**jax.device_put(own))  # or each burst would send them again
