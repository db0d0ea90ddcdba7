"""The exceptions of a trial's processes. Like the probe, this loads before the user's program."""

from _repro.notes import plain

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Dict, List

MOST_CAUSES = 5
_END_OF_MESSAGE = 2000


def describe(error: BaseException) -> "Dict[str, Any]":
    return dict(_with_causes(error, MOST_CAUSES), frames=_frames(error))


def _with_causes(error: BaseException, depth: int) -> "Dict[str, Any]":
    """A long message keeps its end too, where a wrapper quotes the error that matters."""
    message = plain(error, 1 << 20)
    if len(message) > 2 * _END_OF_MESSAGE:
        message = message[:_END_OF_MESSAGE] + "\n  ..." + message[-_END_OF_MESSAGE:]
    found: Dict[str, Any] = {"type": type(error).__name__, "message": message}
    if depth and error.__cause__ is not None:
        found["cause"] = dict(_with_causes(error.__cause__, depth - 1), kind="exception")
    return found


def _frames(error: BaseException) -> "List[Any]":
    frames, link = [], error.__traceback__
    while link:
        frames.append((link.tb_frame.f_code.co_filename, link.tb_lineno, link.tb_frame.f_code.co_name))
        link = link.tb_next
    return frames[:-100][:100] + frames[-100:]
