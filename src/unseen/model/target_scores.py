"""What `evaluate` says of labels, grades and numbers, where that differs from classes."""

from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

import numpy as np

from unseen.model.class_scores import MOST_CURVES, OF_A_CLASS, ClassScorer, with_intervals
from unseen.stats.curves import points_of, roc_curve
from unseen.stats.metrics import Metric


class TargetScorer(ClassScorer):
    def scores(self, members: np.ndarray) -> dict[str, Any]:
        some, target, outputs = self.answers[members], self.model.target, {}
        for code, count in enumerate(some.counts(len(self.names)).tolist()):
            if count:
                found = {key: each(*some.of_output(code)) for key, each in OF_A_CLASS.items()}
                found["recall"] = found["sensitivity"]
                outputs[self.names[code]] = {"images": count, **with_intervals(found)}
        found = {metric.name: metric.measure(some) for metric in (*target.metrics, *target.rates)}
        return {
            "images": len(some),
            **with_intervals(found | self.referral(members)),
            "classes": outputs,
        }

    def overall(self, by_domain: dict[str, np.ndarray], metric: Metric) -> dict[str, Any]:
        answers, names, target = self.answers, self.names, self.model.target
        defined = [each for each in target.metrics if each.measure(answers)]
        found = {
            "model_classes": names,
            **dict.fromkeys(("positive", "threshold", "operating_point")),
            "referral": self.referral_curves(by_domain),
            "constant": {each.name: each.guessing([answers], len(names)) for each in defined},
        }
        if target.name == "number":
            sites = list(by_domain.items())[:MOST_CURVES]
            return found | {"points": {name: points_of(answers[at]) for name, at in sites}}
        if target.has_classes:
            cells = np.bincount(
                answers.labels * len(names) + answers.predicted, minlength=len(names) ** 2
            )
            return found | {"confusion": cells.reshape(len(names), -1).tolist()}
        curves = {n: roc_curve(*answers.of_output(c)) for c, n in enumerate(names[:MOST_CURVES])}
        return found | {
            "roc": {n: list(map(asdict, curve)) for n, curve in curves.items() if curve}
        }

    def statements(self, found: dict[str, Any]) -> Iterator[str]:
        target, constant = self.model.target, found["constant"]
        yield f"{target.legend} {target.mistake}"
        shown = (m for m in target.leading if m.name in constant)
        scores = (
            f"{m.words} {m.shown(constant[m.name])}{'' if m.is_error else '%'}" for m in shown
        )
        yield f"The best constant answer has {', '.join(scores)}."

    def warnings(self, found: dict[str, Any]) -> Iterator[str]:
        if self.answers.has_one_class:
            yield "The true answer never varies, so nothing shows that images are told apart."
        if found.get("mae") is not None and found["mae"] > found["constant"]["mae"] > 0:
            yield "A constant answer would be closer to the truth. `unseen adapt` may help."
