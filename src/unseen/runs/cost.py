"""What one run takes of time and disk."""

from dataclasses import dataclass

from unseen.learners.settings import Settings


@dataclass(frozen=True)
class Cost:
    """In seconds, without the pass that computes frozen features."""

    start: float
    """Building a network and preparing its methods, or solving a head."""
    finish: float
    """Calibrating, scoring and saving."""
    step: float = 0.0
    evaluation: float = 0.0
    long_preparation: float = 0.0
    """One that was too long to time whole, such as training a generator."""
    stored_bytes: int = 0
    """Without a frozen backbone's files, which all runs share."""

    def of_fitting(self, settings: Settings) -> float:
        evaluations = settings.steps // settings.evaluation_interval + 1
        return self.start + settings.steps * self.step + evaluations * self.evaluation
