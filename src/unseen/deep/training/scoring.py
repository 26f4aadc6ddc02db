"""Running a network over stored rows, and scoring it on the sources' validation split."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from unseen.deep.core import Evaluation, Network
from unseen.deep.losses.tasks import task_losses
from unseen.deep.training.feed import Feed
from unseen.runs.labelled import Labelled

_GROUP_FOR_ADAPTIVE_NETWORKS = 32


@torch.no_grad()
def outputs_for(
    network: Network,
    feed: Feed,
    rows: np.ndarray,
    forward: Callable[[Tensor], Tensor] | None = None,
    augment_seed: int | None = None,
) -> Tensor:
    """`forward` (by default the logits) of one domain's rows, in float32 on the CPU."""
    network.eval()
    order = np.arange(len(rows))
    chunks = feed.chunks(order)
    if network.uses_other_images:
        # Files come sorted by class, and a batch of one class would give the label away.
        order = np.random.default_rng(0).permutation(order)
        chunks = feed.chunks(order, _GROUP_FOR_ADAPTIVE_NETWORKS)
    outputs = []
    for number, chunk in enumerate(chunks):
        if augment_seed is None:
            inputs = feed.plain(rows[chunk])
        else:
            inputs = feed.augmented(rows[chunk], augment_seed + number)
        outputs.append((forward or network)(inputs).float())
    return torch.cat(outputs).cpu()[np.argsort(order)]


def validate(
    network: Network, feed: Feed, examples: Labelled, step: int, augment_seed: int | None = None
) -> tuple[Evaluation | None, dict[int, float]]:
    """The unweighted mean over source domains, if any has images, and each one's accuracy."""
    losses, accuracies = [], {}
    known = (examples.labels >= 0) & (examples.domains >= 0)
    for domain in np.unique(examples.domains[known]).tolist():
        members = known & (examples.domains == domain)
        learned = examples.labels if examples.values is None else examples.values.astype(np.float32)

        def forward(inputs: Tensor, domain: int = domain) -> Tensor:
            return network.validate(inputs, domain)

        logits = outputs_for(network, feed, examples.rows[members], forward, augment_seed)
        labels, target = torch.from_numpy(learned[members]), examples.target
        losses.append(task_losses(target.name, logits, labels).mean().item())
        answers = target.uncalibrated(examples.truth[members], logits.numpy())
        if found := target.on_sources.measure(answers):
            accuracies[domain] = found.value
    if not losses:
        return None, {}
    mean_accuracy = float(np.mean(list(accuracies.values()) or 0))
    return Evaluation(step, float(np.mean(losses)), mean_accuracy), accuracies
