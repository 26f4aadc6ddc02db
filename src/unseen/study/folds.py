"""Which domains are held out together."""

from collections.abc import Sequence

import numpy as np

from unseen.data.dataset import Dataset
from unseen.support.errors import UserError

_MOST_DOMAINS_ONE_BY_ONE = 10
_DEFAULT_FOLDS = 5


def folds_of(data: Dataset, holdout: Sequence[str], count: int | None) -> list[tuple[str, ...]]:
    """Each domain (or each one named) alone, or dealt into `count` folds of similar size."""
    if len(data.domains) < 2:
        raise UserError(
            "compare holds out one domain at a time, and this data has only one. Arrange it as "
            "root/domain/class/image, give a table with a domain column, or pass "
            "--estimate-domains 3. `unseen train` works on it as it is."
        )
    chosen = sorted({data.domain_index(name) for name in holdout} or range(len(data.domains)))
    if count is None:
        many = not holdout and len(chosen) > _MOST_DOMAINS_ONE_BY_ONE
        count = _DEFAULT_FOLDS if many else len(chosen)
    least = 1 if len(chosen) < len(data.domains) else 2
    if not least <= count <= len(chosen):
        allowed = f"from {least} to {len(chosen)}" if least < len(chosen) else least
        raise UserError(f"--folds must be {allowed}, the number of domains to hold out.")
    return [tuple(data.domains[domain] for domain in fold) for fold in deal(data, chosen, count)]


def deal(data: Dataset, domains: Sequence[int], count: int) -> list[list[int]]:
    """Give each domain, the largest first, to the fold with the fewest images so far."""
    sizes = np.bincount(data.domain.codes, minlength=len(data.domains))
    folds: list[list[int]] = [[] for _ in range(count)]
    for domain in sorted(domains, key=lambda domain: -sizes[domain]):
        min(folds, key=lambda fold: sizes[fold].sum()).append(domain)
    return sorted(sorted(fold) for fold in folds)
