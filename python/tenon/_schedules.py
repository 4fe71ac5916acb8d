"""Learning rates as functions of the step."""

from dataclasses import KW_ONLY, dataclass
from typing import Literal

from tenon import _native


@dataclass(frozen=True)
class LearningRateSchedule:
    """A rate that rises in a straight line from 0 to `peak`, and then stays or falls to `floor`.

    Before each step: `optimizer.learning_rate = schedule(optimizer.steps)`.
    """

    peak: float
    _: KW_ONLY
    warmup_steps: int = 0
    decay: Literal["constant", "linear", "cosine"] = "constant"
    total_steps: int = 0
    """Where a decay reaches the floor. It includes the warm-up."""
    floor: float = 0

    def __post_init__(self) -> None:
        self(0)  # Refuses bad fields where they were written.

    def __call__(self, step: int) -> float:
        """The rate after this many steps."""
        fields = (self.peak, self.warmup_steps, self.decay, self.total_steps, self.floor)
        return _native.scheduled_rate(*fields, step)
