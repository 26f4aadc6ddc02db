"""The recipes among which `auto` chooses. docs/choosing.md says how they were arrived at."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Candidate:
    name: str
    recipe: str
    values: dict[str, Any] = field(default_factory=dict)

    def name_given(self, overrides: Mapping[str, Any]) -> str:
        """The name, which must not promise what the user's values have taken away."""
        changed = [
            f"{key}={overrides[key]}"
            for key, value in self.values.items()
            if overrides.get(key, value) != value
        ]
        return f"{self.name}, but {', '.join(changed)}" if changed else self.name


_REGULARIZED = {"augment": "shift", "optimizer": "adamw", "weight_decay": 0.1}
_WARPS = {"dir-warp.extrapolate": 1.0, "dir-warp.classify": True}
_COPIES = {"lda.copies": 1500}
_LIGHTLY = {"lda.copies_share": 0.4}
_AVERAGED = {"schedule": "constant"}
_PLAIN = Candidate("plain training", "erm")


def candidates(preset: str, colour: bool) -> list[Candidate]:
    """In order of preference: a later one must do clearly better to be chosen."""
    match preset:
        case "quick":
            return [
                Candidate("discriminant, mostly on restyled copies", "lda", _COPIES),
                Candidate("discriminant with restyled copies", "lda", _COPIES | _LIGHTLY),
                Candidate("discriminant", "lda"),
                Candidate("discriminant, less shrunk", "lda", {"lda.shrinkage": 0.2}),
                _PLAIN,
            ]
        case "scratch":
            recoloured = Candidate(
                "strong augmentation", "erm", _REGULARIZED | {"augment": "strong"}
            )
            return [
                Candidate("extrapolated warps", "dir-warp", _REGULARIZED | _WARPS),
                Candidate("shifts", "erm", _REGULARIZED),
                *([recoloured] if colour else []),
            ]
        case "finetune":
            return [
                Candidate("weight averaging", "swad", _AVERAGED),
                Candidate("strong augmentation", "swad", _AVERAGED | {"augment": "strong"}),
            ]
        case "poem-paper":
            return [Candidate("the paper's best", "poem+miro+swad")]
        case "dir-paper":
            return [Candidate("the paper's method", "dir-gan")]
    return [_PLAIN]
