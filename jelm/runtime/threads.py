"""jelm's own threads, and the limit that it puts on those of BLAS while it works."""

import functools
import importlib
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from typing import Any

import jax
from threadpoolctl import ThreadpoolController

# Every setting that `with jax.<name>(value)` changes for one thread alone. `thread_guard` is left
# out, since its purpose is to refuse every thread but the one that entered it.
_CONTEXTS: list[Any] = [
    context
    for name, context in vars(jax).items()
    if isinstance(context, type(jax.enable_x64)) and name != "thread_guard"
]


def pool(workers: int) -> ThreadPoolExecutor:
    """Threads that have the JAX settings which this thread has now."""
    settings = [(context, context.value) for context in _CONTEXTS]

    def inherit() -> None:
        for context, value in settings:
            if context.value != value:
                context(value).__enter__()  # for as long as the thread lives

    return ThreadPoolExecutor(workers, "jelm", inherit)


class _BlasLimit:
    """Limits the threads of the LAPACK that JAX calls. Idle ones spin, and take a core each.

    The limit belongs to the whole process, so calls that overlap share it: the largest request
    holds, and the last call to leave restores the caller's own. One thread makes every change,
    because threadpoolctl lets only the thread that set a limit undo it.
    """

    def __init__(self) -> None:
        self._lock, self._undo = threading.Lock(), ExitStack()
        self._requests: dict[object, int] = {}
        self._setter: ThreadPoolExecutor | None = None

    @contextmanager
    def __call__(self, count: int) -> Iterator[None]:
        request = object()
        try:
            with self._lock:
                self._requests[request] = count
                self._update()
            yield
        finally:
            with self._lock:
                self._requests.pop(request, None)
                self._update()

    def _update(self) -> None:
        setter = self._setter or ThreadPoolExecutor(1, "jelm")
        self._setter = setter if self._requests else None
        setter.submit(self._set, max(self._requests.values(), default=None)).result()
        if not self._requests:
            setter.shutdown()

    def _set(self, count: int | None) -> None:
        self._undo.close()
        if count is not None:
            allowed = [library["num_threads"] for library in _blas().info()]
            self._undo.enter_context(_blas().limit(limits=min([count, *allowed])))


blas_limit = _BlasLimit()


@functools.cache
def _blas() -> Any:
    importlib.import_module("scipy.linalg")  # JAX borrows SciPy's, and would load it later
    return ThreadpoolController().select(user_api="blas")
