"""Moving a finished run to another operating point or error limit, without training it again."""

from dataclasses import replace

import numpy as np

from unseen.learners.settings import DECISION_SETTINGS, Settings
from unseen.linear.decision import DecisionRule
from unseen.model.folder import PARAMETERS, open_model, stored_rule, update_model
from unseen.runs import stored
from unseen.runs.adapted_scores import ADAPTED
from unseen.runs.claim import write_record
from unseen.runs.evidence import VALIDATION, performance, with_performance
from unseen.runs.finish import operating_point
from unseen.runs.heldout import Heldout
from unseen.runs.record import RunRecord
from unseen.runs.results import domain_score, validation_counts, with_heldouts
from unseen.runs.stored import StoredRun
from unseen.support.errors import UserError
from unseen.support.files import write_json
from unseen.support.outputs import claimed
from unseen.targets import TARGETS

MOVING = "moving"
"""Tags a run while its files are rewritten, so that a move that is killed is done again."""


def redecided(run: StoredRun, settings: Settings) -> tuple[Heldout, DecisionRule]:
    """A run's held-out answers under the operating point and error limit of `settings`."""
    heldout, classes = run.heldout(), run.outcome.classes
    assert heldout is not None
    rule, point = stored_rule(run.folder), operating_point(classes, settings)
    calibration, target = rule.calibration, TARGETS[heldout.target_name]
    point = point if target.has_classes else calibration.point
    if (point.rate or calibration.point.rate) and point != calibration.point:
        calibration = calibration.at(point)
        if sources := run.source_scores():
            moved = replace(rule, calibration=calibration)
            rule = target.with_errors(moved, sources.by_site or sources.validation)
    rule = replace(
        rule, calibration=replace(calibration, point=point), max_error=settings.max_error
    )
    if heldout.probabilities is None:  # too many classes for an operating point
        return heldout, rule
    columns = [heldout.classes.tolist().index(name) for name in classes]
    logits = heldout.logits
    if logits is None:
        log_chances = np.log(heldout.probabilities[:, columns].astype(float).clip(1e-45))
        logits = (log_chances - (calibration.shift or 0.0)) * calibration.temperature
    return heldout.decided(rule.by_logits(logits, heldout.unfamiliar), classes), rule


def move_to(run: StoredRun, wanted: RunRecord) -> None:
    """Give a comparison's run the decision settings of `wanted`, if it has others."""
    record = run.record
    own = {name for each in (record, wanted) if each.variant for name in each.variant.values}
    asked = {name: getattr(wanted.settings, name) for name in DECISION_SETTINGS - own}
    settings = replace(record.settings, **asked)
    if settings == record.settings and MOVING not in record.tags:
        return
    overrides = {key: value for key, value in record.overrides.items() if key not in asked}
    overrides |= {key: value for key, value in wanted.overrides.items() if key in asked}
    tags = {name: tag for name, tag in record.tags.items() if name != MOVING}
    with claimed(run.folder):
        if run.finished:
            if not (run.folder / PARAMETERS).exists():
                raise UserError(
                    f"{run.folder} has lost its {PARAMETERS}, which holds the scores on which a "
                    "threshold is set. Delete that run to train it again, or choose another --out."
                )
            heldout, rule = redecided(run, settings)
            write_record(record.model_copy(update={"tags": tags | {MOVING: True}}), run.folder)
            _rewrite(run, heldout, rule)
        changes = {"settings": settings, "overrides": overrides, "tags": tags}
        write_record(record.model_copy(update=changes), run.folder)


def _rewrite(run: StoredRun, heldout: Heldout, rule: DecisionRule) -> None:
    model, outcome = replace(open_model(run.folder), rule=rule), run.outcome
    validation = outcome.validation
    if sources := run.source_scores():
        answers, refer = sources.validation.judged_by(rule, model.target)
        model = with_performance(
            model, performance(VALIDATION, model.classes, answers, refer, model.target.leading)
        )
        validation = validation and validation_counts(answers, model.classes, validation.copies)
    scores = {
        site: domain_score(answers, outcome.domains[site].extra, model.target)
        for site, (answers, _) in heldout.by_site().items()
    }
    (run.folder / ADAPTED).unlink(missing_ok=True)  # rehearsed at the earlier threshold
    heldout.save(run.folder / stored.HELDOUT)
    update_model(with_heldouts(model, [[heldout]]), run.folder)
    outcome = outcome.model_copy(update={"domains": scores, "validation": validation})
    write_json(run.folder / stored.RESULT, outcome.as_stored())
