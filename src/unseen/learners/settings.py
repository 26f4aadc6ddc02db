"""Everything about a run that does not belong to a method. A preset gives the defaults."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any, Literal

from unseen.learners.options import option


@dataclass(frozen=True)
class ModelSettings:
    """What predicts. A saved model stores these."""

    backbone: str = option("small-cnn", "small-cnn, a timm or Hugging Face name, a folder, or A+B")
    weights: str | None = option(None, "A weights file for the backbone, or 'random'")
    image_size: int = option(224, "Side of the square that images are resized to", least=8)
    view: Literal["auto", "square", "whole", "tiles"] = option(
        "square", "How a frozen backbone sees an image: squashed, in its shape, or also in tiles"
    )
    intensity: Literal["shared", "per-image"] = option(
        "shared", "Scale images of over 8 bits to the sources' range, or each to its own"
    )
    channels: Literal[3, 1] = option(3, "1 turns images grey (small-cnn only)")
    frozen: bool = option(False, "Keep the whole backbone frozen and cache its features")
    pooling: str = option("own", "The parts of frozen features, such as own+mean+max@8")
    feature_pass: Literal["fast", "exact"] = option("fast", "How frozen features are computed")
    train_from: str | None = option(None, "First backbone stage that trains")
    width: int = option(0, "Size of a learned projection after the backbone; 0 for none")
    dropout: float = option(0.0, "Dropout on the features", most=0.95)
    freeze_bn: bool = option(False, "Keep BatchNorm's pretrained statistics")


@dataclass(frozen=True)
class OptimisationSettings:
    """How gradient descent goes, and what it is shown."""

    steps: int = option(1000, "Training steps", least=1)
    epochs: float | None = option(None, "Passes over the training split; replaces steps")
    batch_size: int = option(32, "Images per domain and step (in all, if pooled)", least=1)
    sampling: Literal["domains", "balanced", "pooled"] = option(
        "balanced", "Equal domains; equal domains and classes; or shuffled passes over all"
    )
    domains_per_step: int = option(8, "With more sources, each step draws this many", least=2)
    augment: str = option("none", "none, shift, standard, strong, or your own augmentation")
    crop_size: int | None = option(None, "Side at which images are kept for cropping", least=8)
    copies: int = option(0, "Restyled copies of training images to add to frozen features")
    copies_share: float = option(0.5, "The copies' share of the training data", most=0.99)

    optimizer: Literal["adam", "adamw", "sgd"] = option("adam", "Optimiser")
    lr: float = option(1e-3, "Learning rate")
    weight_decay: float = option(0.0, "Weight decay")
    betas: tuple[float, ...] = option((0.9, 0.999), "Adam's betas; the first is SGD's momentum")
    schedule: Literal["constant", "cosine"] = option("constant", "Learning rate schedule")


@dataclass(frozen=True)
class ProtocolSettings:
    """Where the defaults come from, and how a model is validated and selected."""

    preset: str = option("quick", "The preset that supplied the defaults")
    split: Literal["stratified", "domainbed", "tenth", "all"] = option(
        "stratified", "How the sources are divided into training and validation"
    )
    most_images: int | None = option(None, "Use only about this many images of a domain", least=2)
    refit: bool = option(False, "Solve a head on the validation images too")
    trial: int | None = option(None, "Seed of the split, if not the run's seed")
    eval_every: int | None = option(None, "Steps between evaluations (a twentieth)", least=1)
    selection: Literal["best", "last"] = option("best", "Checkpoint kept: best on source, or last")
    augment_validation: bool = option(False, "Augment validation images, as DomainBed does")
    score_all_domains: bool = option(False, "Log every domain's accuracy at every evaluation")
    positive: str | None = option(None, "Of two classes, the one looked for")
    specificity: float | None = option(None, "Label so as to reach this on source validation")
    sensitivity: float | None = option(None, "The same, for the positive class")
    max_error: float = option(0.1, "Error rate allowed among answers that are not referred", most=1)
    pool: Literal["mean", "any"] = option("mean", "How --per joins a patient's images")
    intended_use: str | None = option(None, "What the model is for, in words for its card")
    bn_batches: int = option(50, "Batches that re-estimate BatchNorm after averaging", least=1)


@dataclass(frozen=True)
class MachineSettings:
    """How a machine does the work. These may change when a run continues."""

    device: str = option("auto", "auto, cpu, cuda, cuda:N or mps")
    precision: Literal["auto", "fp32", "bf16", "fp16"] = option("auto", "Encoders' precision")
    compile: bool = option(False, "Compile the backbone's stages with torch.compile")
    recompute_activations: bool = option(False, "Activation checkpointing: less memory, more time")
    checkpoint_seconds: float = option(300.0, "Seconds between checkpoints")
    tensorboard: bool = option(False, "Also log to the run's tensorboard folder")
    deterministic: bool = option(False, "Deterministic cuDNN convolutions, instead of the fastest")


@dataclass(frozen=True)
class Settings(MachineSettings, ProtocolSettings, OptimisationSettings, ModelSettings):
    """The four parts under one set of names, as users give them."""

    @property
    def evaluation_interval(self) -> int:
        return self.eval_every or max(1, self.steps // 20)


MODEL_SETTINGS = frozenset(field.name for field in fields(ModelSettings))
DECISION_SETTINGS = frozenset({"positive", "specificity", "sensitivity", "max_error"})
"""These act on a finished model's scores, so changing them needs no training."""
MACHINE_SETTINGS = frozenset(field.name for field in fields(MachineSettings))


def leaves_view_open(overrides: Mapping[str, Any]) -> bool:
    """If so, each run takes the view that suits its own sources."""
    return overrides.get("view", "auto") == "auto"
