"""Stop work in other threads when the thread that waits for it is interrupted."""

import contextvars
import threading
from collections.abc import Callable, Coroutine, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import contextmanager, suppress
from typing import Any, TypeVar

T = TypeVar("T")
R = TypeVar("R")


class Cancelled(KeyboardInterrupt):
    """Unwinds a thread as Ctrl-C does the main one, so that nothing records it as a result."""


class _Scope:
    def __init__(self) -> None:
        self.cancelled = False
        self._callbacks: list[Callable[[], object]] = []
        self._guard = threading.RLock()

    def cancel(self) -> None:
        with self._guard:
            self.cancelled = True
            for callback in self._callbacks:
                with suppress(OSError):
                    callback()

    @contextmanager
    def calling(self, callback: Callable[[], object]) -> Iterator[None]:
        with self._guard:
            self._callbacks.append(callback)
            if self.cancelled:
                self.cancel()
        try:
            yield
        finally:
            with self._guard:
                self._callbacks.remove(callback)


_current: contextvars.ContextVar[_Scope | None] = contextvars.ContextVar("cancellation", default=None)


def check_cancelled() -> None:
    """For a loop that may run long in a thread of `map_in_threads`."""
    if (scope := _current.get()) and scope.cancelled:
        raise Cancelled


@contextmanager
def on_cancel(unblock: Callable[[], object]) -> Iterator[None]:
    """For a block that waits: another thread calls `unblock` to end the wait, and the block then raises Cancelled."""
    with (_current.get() or _Scope()).calling(unblock):
        try:
            yield
        finally:
            check_cancelled()


def map_in_threads(work: Callable[[T], R], items: Iterable[T], threads: int) -> list[R]:
    """After an error or an interrupt the rest is cancelled. No thread outlives the call."""
    scope = _Scope()

    def within_scope(item: T) -> R:
        _current.set(scope)
        check_cancelled()
        return work(item)

    with ThreadPoolExecutor(threads) as pool, on_cancel(scope.cancel):
        try:
            futures = [pool.submit(contextvars.copy_context().run, within_scope, item) for item in items]
            for future in as_completed(futures):
                future.result()
        except BaseException:
            scope.cancel()
            raise
    return [future.result() for future in futures]


def run_coroutine(coroutine: Coroutine[Any, Any, R]) -> R:
    """In a thread of its own, since a notebook's thread already runs an event loop."""
    import asyncio  # Slow to import, and only a download needs it.

    async def cancellable() -> R:
        task, loop = asyncio.ensure_future(coroutine), asyncio.get_running_loop()
        with on_cancel(lambda: loop.call_soon_threadsafe(task.cancel)):
            try:
                return await task
            finally:
                task.cancel()

    return map_in_threads(lambda _: asyncio.run(cancellable()), [None], 1)[0]
