"""What `compare --adapt` found. These models saw the site, so they stand apart from all else."""

from dataclasses import dataclass
from statistics import fmean

import numpy as np

from unseen.report.charts import MOST_LINES, Chart, Colours, Line, line_chart
from unseen.report.ranking import LEVEL, Ranking
from unseen.report.scores import Row
from unseen.runs.adapted_scores import AdaptedScores, Draws
from unseen.stats.metrics import BALANCED_ACCURACY, Metric
from unseen.support.errors import listing
from unseen.support.tables import EMPTY, Grid, percent, points, roughly, with_interval

_USUAL_DRAWS = (0.1, 0.9)
_USUAL_LABELS = 20
_WORTHWHILE = 0.03
_COMMAND = "unseen adapt MODEL LABELLED_IMAGES --out NEW"


@dataclass(frozen=True)
class Adapting:
    label: str
    metric: Metric
    unadapted: dict[str, float]
    by_count: dict[int, dict[str, Draws]]
    """For each number of labels, the sites that were large enough."""

    @classmethod
    def of(cls, ranking: Ranking, row: Row) -> "Adapting | None":
        cells = {domain: row.first(domain) for domain in ranking.domains if domain in row.cells}
        stored = {d: AdaptedScores.load(c.run.folder).sites.get(d, {}) for d, c in cells.items()}
        everything = [draws for site in stored.values() for draws in site.values() if draws]
        has_metric = all(ranking.metric.name in draws.after for draws in everything)
        metric = ranking.metric if has_metric else BALANCED_ACCURACY
        unadapted = {d: s.value for d, c in cells.items() if (s := metric.where_telling(c.answers))}
        by_count = {
            count: {d: f for d in unadapted if (f := stored[d].get(count)) and f.after[metric.name]}
            for count in sorted(set().union(*stored.values()))
        }
        return cls(row.label, metric, unadapted, by_count) if by_count and unadapted else None

    @classmethod
    def shown_for(cls, ranking: Ranking) -> "Adapting | None":
        """The recommended method's, unless it was another that was rehearsed."""
        return next(filter(None, (cls.of(ranking, r) for r in (ranking.best, *ranking.rows))), None)

    def draws(self, count: int, domain: str) -> np.ndarray:
        """The whole site's score without adapting, plus each draw's gain on its scored images."""
        stored, name = self.by_count[count][domain], self.metric.name
        gains = np.subtract(stored.after[name], stored.before[name])
        return self.unadapted[domain] + gains

    def after(self, count: int) -> dict[str, float]:
        return {d: float(self.draws(count, d).mean().clip(0, 1)) for d in self.by_count[count]}

    def usual_range(self, count: int, domain: str) -> np.ndarray:
        return np.quantile(self.draws(count, domain), _USUAL_DRAWS).clip(0, 1)

    def mean(self, count: int) -> float:
        return fmean(self.after(count).values())

    def gain(self, count: int) -> float:
        """The difference of the two means, as they are shown."""
        before = fmean(self.unadapted[domain] for domain in self.by_count[count])
        return (float(percent(self.mean(count))) - float(percent(before))) / 100

    @property
    def telling_count(self) -> int | None:
        """The most labels, of those counts that the most sites allow."""
        counts = [count for count, sites in self.by_count.items() if count and sites]
        return max(counts, key=lambda count: (len(self.by_count[count]), count), default=None)

    def findings(self) -> list[str]:
        told = (0, _USUAL_LABELS, self.telling_count)
        found = [self._finding(n) for n, sites in self.by_count.items() if sites and n in told]
        return found or ["No held-out site has enough images to rehearse adapting on."]

    def grid(self) -> Grid:
        after = {count: self.after(count) for count in self.by_count}

        def cell(count: int, domain: str) -> str:
            if domain not in after[count]:
                return EMPTY
            return with_interval(after[count][domain], *self.usual_range(count, domain))

        rows = [
            [domain, percent(score), *(cell(count, domain) for count in after)]
            for domain, score in self.unadapted.items()
        ]
        means = [percent(self.mean(n)) if self._is_whole(n) else EMPTY for n in after]
        gains = [points(self.gain(n)) if self._is_whole(n) else EMPTY for n in after]
        rows += [["Mean", percent(fmean(self.unadapted.values())), *means], ["Gain", "", *gains]]
        return Grid(
            f"{self.label}, adapted with images of the site itself: {self.metric.words} (%)",
            ["Site", "Not adapted", *(f"{n} labels" if n else "Unlabelled" for n in self.by_count)],
            rows,
            self._notes(),
        )

    def chart(self, colours: Colours | None = None) -> Chart | None:
        """The table's figures for the worst sites, starting from those without adapting."""
        if not (counts := [count for count, sites in self.by_count.items() if count and sites]):
            return None
        lines = []
        if len(self.unadapted) > 1:
            means = {0: fmean(self.unadapted.values())}
            means |= {n: self.mean(n) for n in counts if self._is_whole(n)}
            lines.append(Line("Mean", list(means), 100 * np.array([*means.values()]), dots=True))
        for domain in sorted(self.unadapted, key=self.unadapted.__getitem__)[: MOST_LINES - 1]:
            own = [n for n in counts if domain in self.by_count[n]]
            scores = [(self.after(n)[domain], *self.usual_range(n, domain)) for n in own]
            score, low, high = 100 * np.transpose([[self.unadapted[domain]] * 3, *scores])
            lines.append(Line(domain, [0, *own], score, low, high, dots=True))
        axes = "Labelled images from the site", f"{self.metric.heading} (%)"
        return line_chart("After adapting to the site", lines, *axes, colours)

    def _is_whole(self, count: int) -> bool:
        return len(self.by_count[count]) == len(self.unadapted)

    def _finding(self, count: int) -> str:
        scores = self.after(count).values()
        given = f"{count} labelled images" if count else "unlabelled images"
        sentence = f"With {given} from the site, expect about {roughly(self.mean(count))}"
        gain = self.gain(count)
        change = f"{abs(100 * gain):.0f} points {'more' if gain > 0 else 'less'} than without"
        sentence += (
            f" {self.metric.words}, {change if abs(gain) > 1.5 * LEVEL else 'much as without'}."
        )
        if not self._is_whole(count):
            sentence += (
                f" Only {len(scores)} of {len(self.unadapted)} sites were large enough to try."
            )
        if len(scores) > 1:
            sentence += f" The sites had from {roughly(min(scores))} to {roughly(max(scores))}."
        return sentence

    def _notes(self) -> list[str]:
        notes = [
            "These are not unseen-site scores. Each is the site's score without adapting, plus the "
            "mean gain over random draws of the images to give. A draw's gain is measured on the "
            "site's other images and groups. Eight draws in ten lie within the brackets."
        ]
        if 0 in self.by_count:
            notes.append(
                "Unlabelled gives up to half of the site's images, in its own mix of classes."
            )
        if not all(map(self._is_whole, self.by_count)):
            notes.append(f"{EMPTY} marks a site that would have too few images left to score.")
        sites = [each for by_site in self.by_count.values() for each in by_site.items()]
        if alone := list(dict.fromkeys(domain for domain, draws in sites if draws.one_group)):
            notes.append(f"Given and scored images share the only group of {listing(alone)}.")
        return notes


def adapting_advice(adapting: Adapting | None) -> list[str]:
    """For a model that leaves much to gain at a new site."""
    if adapting is None or (count := adapting.telling_count) is None:
        return [
            "A few labelled images from the new site often do more than any method. To see how "
            f"much, add --adapt {_USUAL_LABELS} to this command."
        ]
    if adapting.gain(count) < _WORTHWHILE:
        return []
    return [
        f"Label {count} images at the new site, drawn at random, and adapt the model to it. That "
        f"gave {roughly(adapting.mean(count))} here: {_COMMAND}"
    ]
