"""How long the parts of a run take on this machine."""

from dataclasses import dataclass

from unseen.runs.plan import Plan


@dataclass(frozen=True)
class Cost:
    """In seconds, without the pass that computes frozen features."""

    start: float
    """Building, and solving a head or preparing a method."""
    finish: float
    """Calibrating, scoring and saving."""
    step: float = 0.0
    evaluation: float = 0.0
    long_preparation: float = 0.0
    """One that was too long to time whole, such as training a generator."""

    def of_fitting(self, plan: Plan) -> float:
        steps = plan.settings.steps
        evaluations = steps // plan.settings.evaluation_interval + 1
        return self.start + steps * self.step + evaluations * self.evaluation
