"""What `compare --adapt` found. These models saw the site, so they stand apart from all else."""

from dataclasses import dataclass
from statistics import fmean

import numpy as np

from unseen.report.charts import MOST_LINES, Chart, Line, svg_points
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

    def after(self, count: int) -> dict[str, float]:
        return {
            d: fmean(draws.after[self.metric.name]) for d, draws in self.by_count[count].items()
        }

    def mean(self, count: int) -> float:
        return fmean(self.after(count).values())

    def gain(self, count: int) -> float:
        sites = self.by_count[count].values()
        return self.mean(count) - fmean(fmean(each.before[self.metric.name]) for each in sites)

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
        def cell(draws: Draws | None) -> str:
            scores = draws and draws.after[self.metric.name]
            return (
                with_interval(fmean(scores), *np.quantile(scores, _USUAL_DRAWS))
                if scores
                else EMPTY
            )

        columns = self.by_count.items()
        rows = [
            [domain, percent(score), *(cell(sites.get(domain)) for _, sites in columns)]
            for domain, score in self.unadapted.items()
        ]
        whole = [percent(self.mean(n)) if self._is_whole(n) else EMPTY for n in self.by_count]
        rows.append(["Mean", percent(fmean(self.unadapted.values())), *whole])
        rows.append(
            ["Gain", "", *(points(self.gain(n)) if sites else EMPTY for n, sites in columns)]
        )
        return Grid(
            f"{self.label}, adapted with images of the site itself: {self.metric.words} (%)",
            ["Site", "Not adapted", *(f"{n} labels" if n else "Unlabelled" for n in self.by_count)],
            rows,
            self._notes(),
        )

    def chart(self) -> Chart | None:
        """A site's line starts from its score with no adapting."""
        if not (counts := [count for count, sites in self.by_count.items() if count and sites]):
            return None

        def line(name: str, curve: dict[int, float], band: list[tuple[int, float]]) -> Line:
            drawn, shade = (
                svg_points([(n / counts[-1], (score - floor) / (1 - floor)) for n, score in part])
                for part in (curve.items(), band)
            )
            return Line(name, [drawn], shade, dots=drawn)

        ranges = {
            (d, n): np.quantile(draws.after[self.metric.name], _USUAL_DRAWS)
            for n in counts
            for d, draws in self.by_count[n].items()
        }
        lowest = min(*self.unadapted.values(), *(low for low, _ in ranges.values()))
        floor, lines = min(np.floor(10 * lowest) / 10, 0.9), []
        if len(self.unadapted) > 1:
            means = {n: self.mean(n) for n in counts if self._is_whole(n)}
            lines.append(line("Mean", {0: fmean(self.unadapted.values())} | means, []))
        for domain in sorted(self.unadapted, key=self.unadapted.__getitem__)[: MOST_LINES - 1]:
            own, start = [n for n in counts if (domain, n) in ranges], self.unadapted[domain]
            low, high = ([(n, ranges[domain, n][end]) for n in own] for end in (0, 1))
            band = [(0, start), *low, *high[::-1]] if len(self.unadapted) <= 3 else []
            lines.append(line(domain, {0: start} | {n: self.after(n)[domain] for n in own}, band))
        across = ("0", "labelled images from the site", str(counts[-1]))
        return Chart(
            f"{self.metric.heading} (%)", lines, across, (f"{100 * floor:.0f}", "100"), False
        )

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
            "These are not unseen-site scores. Each is the mean over random draws of the images to "
            "give, scored on the site's other images and groups; eight draws in ten lie within the "
            "brackets. The gain is over the first seed's model on those same images."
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
