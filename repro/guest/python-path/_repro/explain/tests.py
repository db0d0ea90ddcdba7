"""A pytest plugin that keeps the first exception of a test, so that the trial can fail with it as a script would.

PYTEST_DONT_REWRITE
"""

from typing import Any, List

raised: List[BaseException] = []


def pytest_exception_interact(call: Any) -> None:
    error = call.excinfo.value
    is_wrapper = type(error).__name__ == "CollectError" and error.__cause__ is not None
    raised.append(error.__cause__ if is_wrapper else error)
