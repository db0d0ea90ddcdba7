"""One call, and the methods by which the recorder tells of it."""

from typing import Any, Dict, List, Optional

from _repro.explain.names import describe_arguments, owner_of

BACKWARD = "|backward"


class Call:
    def __init__(
        self,
        key: str,
        name: str,
        function: Any,
        arguments: Any,
        keywords: Dict[str, Any],
        forward: "Optional[Call]" = None,
    ) -> None:
        self.key, self.name, self.forward = key, name, forward
        self.function, self.arguments, self.keywords = function, arguments, keywords
        self.number = 0
        """How many calls its site has made before."""
        self.position = 0
        """How many calls its process has made before."""
        self.has_inner = False
        self.result: Any = None
        self.notes: Dict[str, Any] = {}
        """The observer's. They last as long as the autograd graph, so they must hold no tensor."""

    @property
    def owner(self) -> Any:
        """The object whose method is called, or which is itself called."""
        is_object = self.function is not None and not hasattr(self.function, "__name__")
        return self.function if is_object else owner_of(self.function)

    @property
    def given(self) -> List[Any]:
        owner = self.owner
        return [*([] if owner is None else [owner]), *self.arguments, *self.keywords.values()]

    def described(self) -> List[str]:
        """Its arguments. Those of a backward are the arguments of its forward."""
        if self.forward is not None:
            return list(self.forward.notes.get("described", []))
        if "described" not in self.notes:
            self.notes["described"] = describe_arguments(self.owner, self.arguments, self.keywords)
        return list(self.notes["described"])


class Observer:
    follows_backward = True

    def __init__(self, recorder: Any) -> None:
        self.recorder, self.request = recorder, recorder.request

    def before(self, call: Call) -> None:
        """The call is on top of the recorder's stack, here and in `after`."""

    def after(self, call: Call) -> None:
        """It may replace `call.result`."""

    def failed(self, call: Call, error: BaseException) -> None:
        """`after` follows."""

    def clock_read(self, site: str) -> None:
        """The program reads a clock."""

    def ended(self, error: BaseException) -> None:
        """The program ends with this exception."""

    def findings(self) -> Dict[str, Any]:
        return {}
