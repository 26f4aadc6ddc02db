"""The contract between learners and the code that fits them."""

from unseen.deep.core.batch import Batch
from unseen.deep.core.method import Evaluation, Group, Method, Phase, Term, Terms, Weights
from unseen.deep.core.network import Network
from unseen.deep.core.setup import Setup
from unseen.deep.core.sources import Sources
from unseen.deep.core.step import Step
from unseen.learners.learner import Family, Need
from unseen.learners.options import Choice, LogUniform, Uniform, option
from unseen.learners.registry import register
from unseen.learners.task import Task
from unseen.linear.head import Anchors, FrozenSources, Head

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
