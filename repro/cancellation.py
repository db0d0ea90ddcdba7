"""An interrupt stops the work wherever it lands, and in the threads that the interrupted one waits for."""

import contextvars
import signal
import sys
import threading
from collections.abc import Callable, Coroutine, Iterable, Iterator
from contextlib import contextmanager, suppress
from types import FrameType
from typing import Any, TypeVar

T = TypeVar("T")
R = TypeVar("R")
_SECONDS_ASLEEP = 0.2
"""Python handles a signal only when its main thread wakes, and the signal itself does not always wake it."""


class Interrupted(KeyboardInterrupt):
    """SIGTERM or a terminal that closes, unwinding as Ctrl-C does."""

    def __init__(self, number: int) -> None:
        super().__init__()
        self.number = number


class _Signals:
    """Remembers a signal, since the code that it lands in may swallow its exception or turn it into another."""

    SECONDS_TO_REPEAT = 0.2

    def __init__(self) -> None:
        self.received = 0
        self.open_blocks = 0

    def handle(self, number: int, frame: FrameType | None) -> None:
        self.received = self.received or number
        if self.open_blocks and hasattr(signal, "SIGALRM") and signal.getsignal(signal.SIGALRM) == signal.SIG_DFL:
            signal.signal(signal.SIGALRM, self._repeat)
            signal.setitimer(signal.ITIMER_REAL, self.SECONDS_TO_REPEAT, self.SECONDS_TO_REPEAT)
        if self.open_blocks:
            self.check()

    def _repeat(self, number: int, frame: FrameType | None) -> None:
        if self.open_blocks and sys.exception() is None:  # Otherwise the program is already cleaning up.
            self.check()

    def check(self) -> None:
        if self.received:
            raise KeyboardInterrupt if self.received == signal.SIGINT else Interrupted(self.received)

    def forget(self) -> None:
        self.received = 0
        if hasattr(signal, "SIGALRM") and signal.getsignal(signal.SIGALRM) == self._repeat:
            signal.setitimer(signal.ITIMER_REAL, 0)
            signal.signal(signal.SIGALRM, signal.SIG_DFL)


_signals = _Signals()


def take_signals() -> None:
    """For a process of repro's own. From now on, a signal that would end it only ends an `interruptible` block."""
    for name in ("SIGINT", "SIGTERM", "SIGHUP"):
        if (number := getattr(signal, name, None)) and signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, _signals.handle)


@contextmanager
def interruptible() -> Iterator[None]:
    """After an interrupt the block ends with `KeyboardInterrupt`, whatever became of the first exception."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    if borrowed := signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, _signals.handle)
    _signals.open_blocks += 1
    try:
        _signals.check()
        yield
        _signals.check()
    except Exception:
        _signals.check()
        raise
    finally:
        _signals.open_blocks -= 1
        if not _signals.open_blocks:
            _signals.forget()
        if borrowed:
            signal.signal(signal.SIGINT, signal.default_int_handler)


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
    from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait  # Slow to import, for `--help`.

    scope = _Scope()

    def within_scope(item: T) -> R:
        _current.set(scope)
        check_cancelled()
        return work(item)

    with ThreadPoolExecutor(threads) as pool, on_cancel(scope.cancel):
        try:
            futures = [pool.submit(contextvars.copy_context().run, within_scope, item) for item in items]
            running = set(futures)
            while running:
                done, running = wait(running, _SECONDS_ASLEEP, FIRST_EXCEPTION)
                for future in done:
                    future.result()
        except BaseException:
            scope.cancel()
            raise
    return [future.result() for future in futures]


@contextmanager
def meanwhile(work: Callable[[], object]) -> Iterator[None]:
    """`work` runs beside the block, which waits for it at its end. An error in the block cancels it."""
    from concurrent.futures import ThreadPoolExecutor

    scope = _Scope()

    def within_scope() -> None:
        _current.set(scope)
        work()

    with ThreadPoolExecutor(1) as pool, on_cancel(scope.cancel):
        future = pool.submit(contextvars.copy_context().run, within_scope)
        try:
            yield
            future.result()
        except BaseException:
            scope.cancel()
            raise


def abandonable(work: Callable[[], R]) -> R:
    """For a wait that nothing can end, such as for a silent server. Once cancelled, it is left to end by itself."""
    from concurrent.futures import Future

    result: Future[R] = Future()
    over = threading.Event()

    def run() -> None:
        try:
            result.set_result(work())
        except BaseException as error:
            result.set_exception(error)
        over.set()

    threading.Thread(target=run, daemon=True).start()
    with on_cancel(over.set):
        while not over.wait(_SECONDS_ASLEEP):
            pass
    return result.result()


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
