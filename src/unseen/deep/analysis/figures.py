"""The analyses as pictures."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from sklearn.decomposition import PCA
from sklearn.manifold import TSNE
from sklearn.neighbors import NearestNeighbors
from sklearn.preprocessing import normalize, scale

from unseen.support.files import atomic

_TSNE_IMAGES = 400
_TSNE_DIMENSIONS = 50
_LEGEND_ENTRIES = 12
_PANELS_PER_ROW = 3
# Users' names must not be read as formulas.
_STYLE: dict[Any, Any] = {"text.parse_math": False, "text.usetex": False, "font.size": 9}


def draw_tsne(
    path: Path, models: Mapping[str, Mapping[str, np.ndarray]], domains: np.ndarray
) -> dict[str, float]:
    """Embed each model's encoders together, coloured by encoder and, below, by domain name.

    Returns, per model, the share of points whose nearest neighbour is from the same encoder.
    """
    chosen = np.random.default_rng(0).permutation(len(domains))[:_TSNE_IMAGES]
    separation = {}
    with _figure(path, 2, len(models), (5.2, 4.0)) as axes:
        for (model, features), (above, below) in zip(models.items(), axes.T, strict=True):
            points = _embed([rows[chosen] for rows in features.values()])
            encoder = np.repeat(list(features), len(chosen))
            _scatter(above, points, encoder, f"{model}: by encoder")
            _scatter(below, points, np.tile(domains[chosen], len(features)), f"{model}: by domain")
            nearest = NearestNeighbors(n_neighbors=1).fit(points).kneighbors()[1][:, 0]
            separation[model] = float(np.mean(encoder[nearest] == encoder))
    return separation


def draw_projection(path: Path, energies: Mapping[str, np.ndarray]) -> None:
    with _figure(path, 1, 1, (6.0, 3.8)) as axes:
        axis = axes[0, 0]
        for model, energy in energies.items():
            axis.plot(np.arange(1, len(energy) + 1), np.cumsum(energy), label=model)
        axis.set(
            title="Class features projected on the domain features' singular directions",
            xlabel="directions, strongest first",
            ylabel="cumulative energy (0 is orthogonal)",
            ylim=(0, None),
        )
        axis.legend()


def draw_curves(path: Path, models: Mapping[str, Sequence[Mapping[str, Any]]]) -> None:
    """A panel for each quantity that was logged, with a line per model that has it."""
    logged = dict.fromkeys(
        name
        for records in models.values()
        for record in records
        for name, value in record.items()
        if isinstance(value, float) and name not in ("step_seconds", "loss")
    )
    with _figure(path, -(-len(logged) // _PANELS_PER_ROW), _PANELS_PER_ROW, (3.6, 2.7)) as axes:
        for axis, name in zip(axes.flat, logged, strict=False):
            for position, (model, records) in enumerate(models.items()):
                curve = [(r["step"], r[name]) for r in records if r.get(name) is not None]
                if curve:
                    axis.plot(*np.transpose(curve), ".-", color=f"C{position}", label=model)
            axis.set(title=name, xlabel="step")
            axis.legend()


def draw_pca(
    path: Path, features: np.ndarray, labels: np.ndarray, panels: Mapping[str, np.ndarray]
) -> None:
    """One PCA of the pooled, standardised features, and a panel of it for each domain."""
    shown = np.concatenate(list(panels.values()))
    pooled = scale(features[shown].astype(np.float64))
    points = np.zeros((len(features), 2))
    if pooled.any():
        components = min(2, features.shape[1])
        points[shown, :components] = PCA(components, random_state=0).fit_transform(pooled)
    classes = np.unique(labels, return_inverse=True)[1]
    palette = matplotlib.colormaps["tab10" if classes.max() < 10 else "tab20"]
    columns = min(len(panels), 4)
    with _figure(path, -(-len(panels) // columns), columns, (3.25, 3), shared=True) as axes:
        axes[0, 0].figure.suptitle("Features, coloured by class. Aligned domains look alike.")
        for axis, (name, members) in zip(axes.flat, panels.items(), strict=False):
            axis.scatter(*points[members].T, c=palette(classes[members] % palette.N), s=8, lw=0)
            axis.set(title=name[:30], xticks=[], yticks=[])


@contextmanager
def _figure(
    path: Path, rows: int, columns: int, panel: tuple[float, float], shared: bool = False
) -> Iterator[np.ndarray]:
    with matplotlib.rc_context(_STYLE):
        figure = Figure(figsize=(panel[0] * columns, panel[1] * rows), layout="constrained")
        yield figure.subplots(rows, columns, sharex=shared, sharey=shared, squeeze=False)
        for axis in figure.axes:
            axis.set_visible(axis.has_data())
        with atomic(path) as scratch:
            figure.savefig(scratch, dpi=110)


def _embed(features: Sequence[np.ndarray]) -> np.ndarray:
    # At unit length, so that a mere difference of scale does not pass for separation.
    rows = normalize(np.concatenate(features))
    if min(rows.shape) > _TSNE_DIMENSIONS:
        rows = PCA(_TSNE_DIMENSIONS, random_state=0).fit_transform(rows)
    perplexity = min(30, (len(rows) - 1) / 3)
    return TSNE(perplexity=perplexity, init="random", random_state=0).fit_transform(rows)


def _scatter(axis: Axes, points: np.ndarray, groups: np.ndarray, title: str) -> None:
    names = np.unique(groups).tolist()
    x, y = points.T
    clouds = [axis.scatter(x[groups == name], y[groups == name], s=7, lw=0) for name in names]
    axis.set(title=title, xticks=[], yticks=[])
    if len(names) <= _LEGEND_ENTRIES:
        axis.legend(clouds, [name[:30] for name in names], markerscale=2)
