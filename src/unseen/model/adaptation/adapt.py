"""From a model's folder and a site's images to a new model's folder."""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

import numpy as np
import torch

from unseen.data.dataset import Dataset
from unseen.data.readers.listing import Listing
from unseen.deep.tensor_files import checksum_of
from unseen.linear.calibration import Calibration
from unseen.linear.operating_point import OperatingPoint
from unseen.model.adaptation import given
from unseen.model.adaptation.first_model import (
    FirstModel,
    is_another_kind,
    is_another_site,
    statistics_from_references,
    statistics_from_site,
)
from unseen.model.adaptation.outcome import ADAPTATION_FILE, Adaptation, Change, Record
from unseen.model.adaptation.refit import FEWEST_LABELLED, FEWEST_UNLABELLED, Labels, with_site
from unseen.model.adaptation.rule import Rule
from unseen.model.adaptation.site_images import NO_LABEL, SiteImages
from unseen.model.adaptation.statistics import Statistics
from unseen.model.adaptation.without_labels import fit_without_labels
from unseen.model.corrected import CorrectedNetwork
from unseen.model.model import MODEL_FILE, Model, save_corrected
from unseen.model.trained_on import save_trained_on
from unseen.stats.intervals import at_these_sites, interval_of
from unseen.stats.metrics import ACCURACY, BALANCED_ACCURACY, Answers, units_of
from unseen.support.errors import UserError, listing
from unseen.support.files import fingerprint, whole_folder
from unseen.support.progress import log
from unseen.support.tables import counted, roughly


@dataclass
class _Account:
    """What the user is told."""

    scores: dict[str, Change] = field(default_factory=dict)
    findings: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    changed: bool = True

    def warn(self, warning: str) -> None:
        log.warning("%s", warning)
        self.warnings.append(warning)


@torch.no_grad()
def adapt_model(
    model: Model,
    folder: Path,
    out: Path,
    data: Dataset | None,
    unlabelled: Listing | None,
    *,
    domains: Sequence[str],
    point: OperatingPoint,
    skip_bad: bool,
) -> Adaptation:
    """`model` is that in `folder`, which is left as it is."""
    done, first, account = _finished_in(out, folder), FirstModel.load(folder, model), _Account()
    classes, batches, digests = model.classes, [], np.array([], str)
    if data is not None:
        rows = given.labelled_rows(data, domains, account.warn)
        classes, labels = given.classes_of(model, data, rows, account.warn)
        batches, digests = given.read_labelled(model, data, rows, labels), data.digests[rows]
    if unlabelled is not None:
        batches += given.read_unlabelled(model, unlabelled, skip_bad, account.warn)
    if not batches:
        raise UserError("None of the images can be read. Check the files.")
    new = SiteImages.joined(batches)
    request = fingerprint(
        checksum_of(folder / MODEL_FILE),
        sorted(torch.stack([new.hashes, new.labels, new.groups], 1).tolist()),
        classes,
        asdict(point),
    )
    if done:
        if done.record.request != request:
            raise UserError(f"{out} holds a model adapted otherwise. Choose another --out.")
        return done

    statistics = first.statistics or _stand_in(model, first, new, account)
    site, classes = _with_earlier(statistics, first.earlier, new, classes, account)
    _require_enough(site)
    _check_kind(model, statistics, new, bool(len(site.labelled)), account)
    if len(site.labelled):
        rule, calibration = _with_labels(model, first, statistics, site, classes, point, account)
    else:
        rule, calibration = _without_labels(first, statistics, site, point, account)
    calibration = replace(calibration, familiarity=with_site(first.calibration.familiarity, site))
    counts = site.labelled.labels.bincount(minlength=len(classes)).tolist()
    record = Record(
        request=request,
        first_model=folder.resolve().name,
        labelled=dict(zip(classes, counts, strict=True)),
        unlabelled=len(site.unlabelled),
        **vars(account),
    )
    with whole_folder(out) as scratch:
        save_corrected(folder, scratch, rule.correction(statistics), classes)
        calibration.save(scratch)
        first.save(scratch)
        site.save(scratch)
        if model.trained_on is not None:
            save_trained_on(scratch, digests, model.trained_on)
        Adaptation(scratch, record).save()
    return Adaptation(out, record)


def _finished_in(out: Path, folder: Path) -> Adaptation | None:
    if out.resolve() == folder.resolve():
        raise UserError("The first model is never changed. Give --out a new folder.")
    if (out / ADAPTATION_FILE).is_file():
        return Adaptation.load(out)
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise UserError(f"{out} already holds something else. Give --out a new folder.")
    out.parent.mkdir(parents=True, exist_ok=True)  # to fail now, and not after the work
    return None


def _stand_in(model: Model, first: FirstModel, site: SiteImages, account: _Account) -> Statistics:
    lack = "This model keeps no statistics of its sources, as none of unseen 0.1.0 does."
    if statistics := statistics_from_references(model, first, site):
        account.warn(
            f"{lack} They were estimated from the features that it keeps for `unfamiliar`. "
            "Trained again, it may adapt better."
        )
        return statistics
    images = SiteImages.joined([site, first.earlier]) if first.earlier else site
    if not len(images.labelled):
        raise UserError(f"{lack} Unlabelled images need them: label some, or train it again.")
    account.warn(f"{lack} Its head was refitted without them. Trained again, it may adapt better.")
    return statistics_from_site(images)


def _with_earlier(
    statistics: Statistics,
    earlier: SiteImages | None,
    new: SiteImages,
    classes: list[str],
    account: _Account,
) -> tuple[SiteImages, list[str]]:
    """All the site's images, and the classes that they leave."""
    site = new.distinct()
    if copies := len(new) - len(site):
        account.warn(f"Left out {counted(copies, 'image')} that others repeat.")
    if earlier is None:
        return site, classes
    if not is_another_site(statistics, earlier, site):
        account.findings.append(f"The {len(earlier):,} images that it was given before count too.")
        return SiteImages.joined([site, earlier]).distinct(), classes
    left = sorted({*range(statistics.classes), *site.labelled.labels.tolist()})
    lost = [name for code, name in enumerate(classes) if code not in left]
    classes_too = f", with the classes that they added: {listing(lost)}" if lost else ""
    account.warn(
        "These images look like another site than the one that the model was adapted to, so that "
        f"site's are set aside{classes_too}."
    )
    renumbered = torch.searchsorted(torch.tensor([NO_LABEL, *left]), site.labels) - 1
    return replace(site, labels=renumbered), [classes[code] for code in left]


def _require_enough(site: SiteImages) -> None:
    if 0 < len(site.labelled) < FEWEST_LABELLED:
        raise UserError(
            f"Too few labelled images: {len(site.labelled)}, where adapting needs "
            f"{FEWEST_LABELLED} different ones. About 20, drawn at random, usually do well."
        )
    if not len(site.labelled) and len(site) < FEWEST_UNLABELLED:
        raise UserError(
            f"Too few unlabelled images: {len(site)}, where adapting needs {FEWEST_UNLABELLED} "
            "different ones. Give 50 or more, or label these."
        )


def _check_kind(
    model: Model, statistics: Statistics, new: SiteImages, has_labels: bool, account: _Account
) -> None:
    if not is_another_kind(statistics, new):
        return
    doubt = (
        "These images are far more unlike the model's sources than a new site's usually are: they "
        "may be another kind of image altogether. Check the model and the images."
    )
    # Only a pretrained, frozen backbone knows enough of other images to be sure.
    if not has_labels and model.takes_features and model.task.pretrained:
        raise UserError(f"{doubt} If both are right, label some of the images.")
    account.warn(doubt)


def _without_labels(
    first: FirstModel,
    statistics: Statistics,
    site: SiteImages,
    point: OperatingPoint,
    account: _Account,
) -> tuple[Rule, Calibration]:
    points, calibration = site.points(statistics), first.calibration
    rule, belief = fit_without_labels(statistics, points)
    calibration = calibration.at(point) if point != calibration.point else calibration
    account.changed = belief.is_telling
    if belief.is_telling:
        before, after = (_labels(calibration, each) for each in (site.logits, rule(points)))
        mix = "are about equally common" if belief.is_even else "are not equally common"
        account.findings += [
            f"The site is shifted from the sources. Allowing for that changes the label of "
            f"{np.sum(before != after):,} of these images. It was likelier than not that their "
            f"classes {mix}.",
            "Without labels, nothing shows whether that helps, and confidence is still calibrated "
            "on the sources. Label 20 images to measure it, and to gain more.",
        ]
    else:
        account.findings.append(
            "These images show no shift that could be told from their mix of classes, so the new "
            "model labels as the first one does. Label 20 images to adapt it."
        )
    return rule, calibration


def _with_labels(
    model: Model,
    first: FirstModel,
    statistics: Statistics,
    site: SiteImages,
    classes: list[str],
    point: OperatingPoint,
    account: _Account,
) -> tuple[Rule, Calibration]:
    known, others = site.labelled, site.unlabelled.points(statistics)
    labels = Labels(
        statistics, known.points(statistics), known.labels, known.groups, len(classes), others
    )
    counts = known.labels.bincount(minlength=len(classes)).tolist()
    point = _settable(point, dict(zip(classes, counts, strict=True)), account)
    logits = labels.cross_validated()
    calibration = labels.calibration(logits, point)

    truth = known.labels.numpy()
    units = units_of(known.groups.numpy(), np.arange(len(known)))
    before = Answers(truth, _labels(first.calibration, known.logits), units)
    after = replace(before, predicted=_labels(calibration, logits))
    for metric in (BALANCED_ACCURACY, ACCURACY):
        then, now = metric.where_telling(before), metric.where_telling(after)
        if then and now:
            gain = at_these_sites([{0: now - then}]).within(-1, 1)
            account.scores[metric.name] = Change(interval_of(then), interval_of(now), gain)
    if isinstance(model.network, CorrectedNetwork):
        account.findings.append("Before is the model as it was trained, with no adapting.")
    account.findings.append(
        _conclusion(next(iter(account.scores.values())), sum(map(bool, counts)))
    )
    if lacking := [name for name, count in zip(classes, counts, strict=True) if not count]:
        account.warn(
            f"No image is labelled {listing(lacking)}. The model keeps such a class, and moves it "
            "with the others; the scores leave it out."
        )
    if units.min() < 0:
        account.warn("The images are all of one group, so the scores may not hold for another.")
    return labels.rule(), calibration


def _settable(point: OperatingPoint, counts: dict[str, int], account: _Account) -> OperatingPoint:
    if len(counts) != 2:
        if point.rate:
            account.warn(f"The operating point, {point}, was for two classes, and is dropped.")
        return OperatingPoint()
    if point.rate:
        name, count = list(counts.items())[point.kept_class]
        needed = math.ceil(round(point.rate / (1 - point.rate), 6))
        if not count:
            raise UserError(f"Setting {point} at this site needs images labelled {name}. Add some.")
        if count < needed:
            account.warn(
                f"Setting {point} needs {needed} images labelled {name}, and there are {count}. "
                f"Expect about {roughly(count / (count + 1))}."
            )
        account.findings.append(f"The threshold was set anew for {point}, on these images.")
    return point


def _conclusion(change: Change, classes: int) -> str:
    if classes == 1:
        return "All are of one class, so always naming it would score 100%. Label other classes."
    if change.after.mean <= 1 / classes:
        return "That is no better than guessing. Check the labels, or add more."
    if change.gain.low > 0:
        return "Adapting helps, beyond noise."
    if change.gain.high < 0:
        return "Adapting does worse here, beyond noise: keep the first model, and check the labels."
    return "The difference is within noise: these images cannot show that adapting helps."


def _labels(calibration: Calibration, logits: torch.Tensor) -> np.ndarray:
    return calibration.decide(calibration.probabilities(logits))
