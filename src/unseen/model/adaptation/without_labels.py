"""A translation from a site to the sources, in features, found from unlabelled images.

The site's mean differs from the sources' because the site looks different, and because its classes
come in another mix. Two things tell these apart. No mix moves the mean off the span of the class
means, so the distance from that span shows how large a shift to expect within it. And mixed
classes spread along that span, where one class does not.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from unseen.model.adaptation.rule import Points, Rule, guessed_members
from unseen.model.adaptation.statistics import Statistics, level

_EVEN = 0.35
"""The prior probability that the classes are about equally common."""
_DOMINANCE = (0.4, 0.7, 1.0)
_MOST_DOMINANT = 10
_SHAPE_IMAGES = 12
"""The spread counts as that of so few images, since real classes are far from Gaussian."""
_IMAGES_FOR_SHAPE = 200
_LEAST_SHIFT = 0.05
_LARGEST_SHIFT = 1.0
_FREEDOM = 5
_PRIOR_IMAGES = 20
_ROUNDS = 2


@dataclass(frozen=True)
class Site:
    """What is believed of it, on average over the explanations of its images."""

    mix: Tensor
    even: float
    """The probability that its classes are about equally common."""
    lean: Tensor
    """The weights of the class means in the part of its mean that the mix explains."""
    shift: Tensor
    """The rest of its mean, in logits."""
    is_telling: bool
    """Whether the evidence is enough to act on."""

    @property
    def is_even(self) -> bool:
        return self.even > 0.5


def fit_without_labels(statistics: Statistics, points: Points) -> tuple[Rule, Site]:
    site, rule = estimate_site(statistics, points), Rule.unchanged(statistics)
    if not site.is_telling:
        return rule, site
    origin = points.rows.mean(0) - site.lean @ statistics.means
    rule = Rule(rule.weight, 1, -site.shift)
    for _ in range(_ROUNDS):
        # Each class moves a little further, to the images that it draws, if all are there.
        members = guessed_members(rule(points), site.mix)
        counts = members.sum(0)[:, None]
        pull = members.T @ (points.rows - origin) - counts * statistics.means
        moves = site.even * pull / (counts + _PRIOR_IMAGES)
        bias = -(moves * (origin + statistics.means + moves / 2)).sum(1)
        rule = Rule(moves / statistics.logit_scale, 1, bias / statistics.logit_scale - site.shift)
    return rule, site


def estimate_site(statistics: Statistics, points: Points) -> Site:
    """Weighs every combination of a mix, a contraction of the classes and a level of noise."""
    count, centre = len(points), statistics.logit_means.mean(0)
    logits, class_logits = level(points.logits) - centre, statistics.logit_means - centre
    axes = _unit_noise_axes(statistics.logit_covariance)
    seen, means = logits.double() @ axes, class_logits.double() @ axes

    across = statistics.off_the_classes(points.rows)
    noise = max(across.var(0).sum().item() / statistics.spread, 1e-3)
    distance = across.mean(0).square().sum().item() / statistics.spread
    reach = min(distance, _LARGEST_SHIFT) + _LEAST_SHIFT

    mixes, mix_prior = _mixes(points.logits)
    contractions, contraction_prior = _log_normal_grid(0.55, 0.5)
    noises, noise_prior = _log_normal_grid(0.7 * noise, 0.5)
    centres = mixes @ means
    some = (seen - seen.mean(0))[:: -(-count // _IMAGES_FOR_SHAPE)]
    fits = torch.stack([_fit_of_shape(some, mix, means, contractions, noises) for mix in mixes])
    of_spread = (noise_prior + fits / (1 / _SHAPE_IMAGES + 1 / count)).logsumexp(-1)
    shifts = seen.mean(0) - contractions[:, None] * centres[:, None]
    # Student's t, since a site may well differ in just the way that the classes do.
    surprise = (shifts.square().sum(-1) / reach / _FREEDOM).log1p()
    of_shift = -(_FREEDOM + shifts.shape[-1]) / 2 * surprise
    belief = of_spread + of_shift + mix_prior[:, None] + contraction_prior
    belief = belief.flatten().softmax(0).view_as(belief)

    lean = ((belief @ contractions) @ (mixes - 1 / statistics.classes)).float()
    likeliest = torch.einsum("ms,msd->d", belief, shifts)
    doubt = (belief * (shifts - likeliest).square().sum(-1)).sum()
    even = belief[0].sum().item()
    differs = distance > noise / count + _LEAST_SHIFT / 2
    return Site(
        mix=(belief.sum(1) @ mixes).float(),
        even=even,
        lean=lean,
        shift=logits.mean(0) - lean @ class_logits,
        is_telling=differs and (even > 0.5 or bool(likeliest.square().sum() > doubt)),
    )


def _fit_of_shape(
    centred: Tensor, mix: Tensor, means: Tensor, contractions: Tensor, noises: Tensor
) -> Tensor:
    """An image's mean log-likelihood under a mixture of Gaussians, by contraction and noise."""
    places = contractions[:, None, None] * (means - mix @ means)
    misses = torch.cdist(centred[None], places).square()[:, None] / noises[:, None, None] / 2
    return (mix.log() - misses).logsumexp(-1).mean(-1) - centred.shape[1] / 2 * noises.log()


def _unit_noise_axes(covariance: Tensor) -> Tensor:
    """Coordinates of the logits in which a source class has about unit variance."""
    classes = len(covariance)
    plane = torch.linalg.svd(level(torch.eye(classes).double())).U[:, : classes - 1]
    variances, axes = torch.linalg.eigh(plane.T @ covariance.double() @ plane)
    return plane @ axes / variances.lerp(variances.mean(), 0.3).clamp_min(1e-12).sqrt()


def _mixes(logits: Tensor) -> tuple[Tensor, Tensor]:
    """The even mix, then those that one class dominates; and the logarithm of their prior."""
    classes = logits.shape[1]
    often = logits.argmax(1).bincount(minlength=classes).argsort(descending=True, stable=True)
    even, alone = torch.ones(1, classes) / classes, torch.eye(classes)[often[:_MOST_DOMINANT]]
    mixes = torch.cat([even, *(even.lerp(alone, share) for share in _DOMINANCE)]).double()
    uneven = len(mixes) - 1
    return mixes, torch.tensor([_EVEN] + [(1 - _EVEN) / uneven] * uneven).double().log()


def _log_normal_grid(median: float, deviation: float) -> tuple[Tensor, Tensor]:
    steps = torch.linspace(-2, 2, 9).double()
    return median * (deviation * steps).exp(), -steps.square() / 2
