"""The contract between learners and the code that fits them."""

from unseen.core.batch import Batch
from unseen.core.head import Anchors, FrozenSources, Head
from unseen.core.learner import Family, Need
from unseen.core.method import Evaluation, Group, Method, Phase, Term, Terms, Weights
from unseen.core.network import Network
from unseen.core.options import Choice, LogUniform, Uniform, option
from unseen.core.registry import register
from unseen.core.setup import Setup, Task
from unseen.core.sources import Sources
from unseen.core.step import Step

__all__ = [
    "Anchors",
    "Batch",
    "Choice",
    "Evaluation",
    "Family",
    "FrozenSources",
    "Group",
    "Head",
    "LogUniform",
    "Method",
    "Need",
    "Network",
    "Phase",
    "Setup",
    "Sources",
    "Step",
    "Task",
    "Term",
    "Terms",
    "Uniform",
    "Weights",
    "option",
    "register",
]
