"""Each method's gain over the first, over the folds of several folders that shifts.py has filled.

python benchmarks/pooled_gains.py runs/aerial runs/colon runs/digits

The interval is Student's over folds, for methods with too few seeds to judge on one data set.
"""

import json
import sys
from collections import defaultdict
from pathlib import Path
from statistics import fmean

from scipy.stats import ttest_1samp

from unseen.support.tables import points


def main(folders: list[str]) -> None:
    gains: dict[str, dict[tuple[str, str], list[float]]] = defaultdict(lambda: defaultdict(list))
    for folder in folders:
        (_, baseline), *others = json.loads(Path(folder, "scores.json").read_text()).items()
        for method, scores in others:
            for run in scores.keys() & baseline.keys():
                _, fold = run.split()
                gains[method][folder, fold].append(scores[run] - baseline[run])
    for method, by_fold in gains.items():
        means = [fmean(seeds) for seeds in by_fold.values()]
        low, high = ttest_1samp(means, 0).confidence_interval()
        print(
            f"{method}: {points(fmean(means))} [{points(low)}, {points(high)}], {len(means)} folds"
        )


if __name__ == "__main__":
    main(sys.argv[1:])
