"""Which call raised, crashed, hung or warned."""

import json
import logging
import os
import sys
import time
import traceback
import warnings
from typing import Any, Dict, List, Optional

from _repro.explain.observer import Call, Observer

MOST_WARNINGS = 200
_RECORD_BYTES = 4096


class Events(Observer):
    def __init__(self, recorder: Any) -> None:
        super().__init__(recorder)
        self._raised: List[Dict[str, Any]] = []
        self._warned: Dict[str, Dict[str, Any]] = {}
        # A process that crashes saves nothing, so this file always names the call in hand.
        self._current = os.open(recorder.path("current"), os.O_WRONLY | os.O_CREAT, 0o644)
        self._began = time.monotonic()
        self._listen()

    def _listen(self) -> None:
        module: Any = warnings
        show, handle = module._showwarnmsg, logging.Logger.callHandlers

        def shown(warning: Any) -> None:
            self._warn(str(warning.message))
            show(warning)

        def handled(logger: Any, record: Any) -> None:
            if record.levelno >= logging.WARNING:
                self.recorder.tell(lambda: self._warn(record.getMessage()))
            handle(logger, record)

        module._showwarnmsg, logging.Logger.callHandlers = shown, handled  # type: ignore[method-assign,assignment]

    def _event(self, call: Call) -> Dict[str, Any]:
        event = {"key": call.key, "name": call.name, "number": call.number, "arguments": call.described()}
        return dict(event, within=self.recorder.stack[-2].key) if call.forward else event

    def _line(self, frames: Any) -> Optional[Dict[str, Any]]:
        """The program's innermost line, for what happens in no recorded call."""
        own = [(frame.f_code.co_filename, n) for frame, n in frames if self.recorder.is_own(frame.f_code.co_filename)]
        return {"key": "{}:{}:0".format(os.path.relpath(own[-1][0], self.recorder.root), own[-1][1])} if own else None

    def _write(self, call: Optional[Call]) -> None:
        event = call.notes["event"] if call else None
        state = {"current": event, "last_active": time.monotonic() - self._began}
        text = json.dumps(state)
        if event and len(text) > _RECORD_BYTES:
            text = json.dumps(dict(state, current=dict(event, arguments=[])))
        os.pwrite(self._current, text.encode().ljust(_RECORD_BYTES), 0)

    def before(self, call: Call) -> None:
        call.notes["event"] = self._event(call)
        self._write(call)

    def after(self, call: Call) -> None:
        self._write(self.recorder.stack[-2] if len(self.recorder.stack) > 1 else None)

    def failed(self, call: Call, error: BaseException) -> None:
        if "_repro_event" in vars(error) or isinstance(error, StopIteration):
            return
        frames = list(traceback.walk_tb(error.__traceback__))
        # The program's own code, called back by the library, may have raised it.
        event = self._line(frames) or call.notes["event"]
        vars(error)["_repro_event"] = event = dict(event, message=str(error)[:2000], type=type(error).__name__)
        if self.recorder.process != "main":  # A DataLoader's worker hands it on, and may then be killed.
            self._raised[:] = [event]
            self.recorder.save()

    def ended(self, error: BaseException) -> None:
        cause: Any = error
        while "_repro_event" not in vars(cause) and cause.__cause__:
            cause = cause.__cause__
        event = vars(cause).get("_repro_event") or self._line(traceback.walk_tb(error.__traceback__))
        self._raised[:] = [event] if event else []

    def _warn(self, message: str) -> None:
        if len(self._warned) < MOST_WARNINGS and message not in self._warned:
            stack = self.recorder.stack
            frames = reversed(list(traceback.walk_stack(sys._getframe())))
            event = stack[-1].notes.get("event") if stack else self._line(frames)
            if event:
                self._warned[message] = dict(event, message=message[:2000])

    def findings(self) -> Dict[str, Any]:
        return {"raised": self._raised, "warned": list(self._warned.values())}
