"""Whether a result that differs is wrong, or only rounded."""

from typing import Literal

from repro.model.base import Record

Accuracy = Literal["wrong", "rounding"]


class Refereed(Record):
    """The disputed result of both sides, against the same computation in float64."""

    file: str
    line: int
    dtype: str
    baseline: float | None
    candidate: float | None
    """Each side's root-mean-square error. None where its shape, or its NaNs and infinities, are not the reference's."""
    nearer: Literal["baseline", "candidate"] | None
    tf32: bool = False
    """The candidate is as accurate as the baseline once TF32 is turned off."""
