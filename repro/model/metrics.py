"""What a metric's name says about it. An unknown name gets the most careful treatment."""

import re
from dataclasses import dataclass, replace
from functools import cache

from repro.model.matrix import Better


@dataclass(frozen=True)
class MetricKind:
    better: Better | None = None
    """None if the name does not say."""
    timing: bool = False
    """It is measured with a clock, so repeats with one seed differ, and their median is steadier than one trial."""
    follows_seed: bool = True
    """A few seeds may be far worse than the rest."""
    follows_worker: bool = True
    """It may depend on the process that a trial is forked from, so each round needs a new one."""
    learned: bool = False
    """It is the outcome of training, where one seed says little about the next."""
    rounding: float = 0
    """Only values up to this size can be rounding error. Whether they are is seen from the trials."""


DURATION = MetricKind("lower", timing=True, follows_seed=False)
SPEED = MetricKind("higher", timing=True, follows_seed=False)
MEMORY = MetricKind("lower", follows_seed=False, follows_worker=False)
LOSS = MetricKind("lower", follows_worker=False, learned=True)
SCORE = MetricKind("higher", follows_worker=False, learned=True)
ERROR = MetricKind("lower", follows_worker=False, rounding=1e-5)  # torch.testing's tolerance for float32.
UNKNOWN = MetricKind(rounding=1e-6)

# The first that matches counts: `time_to_accuracy` depends on the seed, and `bytes_per_second` is no size.
_NAMES = (
    (r"to (\w+ )?(accuracy|loss|converge\w*|target|solution)", MetricKind("lower")),
    (r"per (s|sec|second|ms|min|minute|h|hour)|throughput|speed|speedup|fps|qps|[gt]?flops|bandwidth", SPEED),
    (r"(it|its|iters|tok|img|req|ops|tokens|samples|images|steps|items|rows|bytes|[kmg]i?b) (s|sec)", SPEED),
    (r"seconds?|secs?|ms|us|ns|millis(econds)?|(run|wall)?time|latency|duration|elapsed|\w+ s$", DURATION),
    (r"bytes|[kmg]i?b|memory|mem|rss|vram", MEMORY),
    (r"loss|perplexity|ppl|nll|wer|cer|fid|mse|rmse|brier|top ?[15] err(or)?", LOSS),
    (r"accuracy|acc\d?|f1|auc|auroc|bleu\d?|rouge\w?|recall|precision|reward|top ?[15]|m?iou|psnr|ssim|dice", SCORE),
    (r"score|m?ap\d*|ndcg|mrr|r2|exact match|(success|hit|win|pass) rate", SCORE),
    (r"errors?|err|diff|difference|residual|deviation|mismatch(es)?", ERROR),
)
_MAY_REVERSE = re.compile(r"\b(saved|savings?|free|freed|available|left|reduction|improvement|gain|efficiency|neg)\b")
"""As in `free_memory_mib` and `loss_reduction`."""
_MAY_BE_BAD = re.compile(
    r"\b(err(or)?|diff(erence)?|drop|gap|delta|std|var(iance)?|deviation|penalty|cost|price|fail(ure)?|fault|miss(es)?"
    r"|anomaly|risk|overhead|flop)s?\b"
)
"""As in `accuracy_drop` and `errors_per_second`. FLOPs may be a count of work or a speed."""


@cache
def kind_of(metric: str) -> MetricKind:
    spaced = re.sub(r"/(?=(s|sec|second|min|hour)\b)", " per ", re.sub(r"(?<=[a-z]{2})(?=[A-Z])", " ", metric).lower())
    words = " ".join(re.findall(r"[a-z0-9]+", spaced))
    kind = next((kind for pattern, kind in _NAMES if re.search(rf"\b(?:{pattern})\b", words)), UNKNOWN)
    is_open = _MAY_REVERSE.search(words) or (kind.better == "higher" and _MAY_BE_BAD.search(words))
    return replace(kind, better=None) if is_open else kind
