import numpy as np
import pytest

from unseen.stats.drift import FALSE_ALARM_RATE, Batch, Reference, p_value_between

WIDTH = 40
CLASSES, SITES = np.random.default_rng(0).normal(size=(2, 3, WIDTH)) * [[[2]], [[0.6]]]


def batch(random, site, count=50, per_patient=1, shares=None):
    """Images of one patient share their class, and most of their noise."""
    groups = np.arange(count) // per_patient
    labels = random.choice(3, count, p=shares)[groups]
    noise = random.normal(size=(count, WIDTH))[groups] + 0.3 * random.normal(size=(count, WIDTH))
    return Batch(CLASSES[labels] + SITES[site] + noise, labels, groups)


def sources(random, per_patient=1):
    first, second = (batch(random, site, 120, per_patient) for site in (0, 1))
    features, labels = np.r_[first.features, second.features], np.r_[first.labels, second.labels]
    groups = np.r_[first.groups, second.groups + 120]
    return Reference.fit(features, labels, np.repeat([0, 1], 120), groups)


def alarms(p_value, trials):
    return np.mean([p_value(np.random.default_rng(n)) < FALSE_ALARM_RATE for n in range(trials)])


@pytest.mark.parametrize("size", [1, 4])
def test_a_source_site_raises_no_alarm_in_any_class_mix_and_a_new_one_does(size):
    skewed = [0.8, 0.1, 0.1]
    assert alarms(lambda r: sources(r, size).p_value(batch(r, 0, 50, size, skewed)), 100) <= 0.05
    assert alarms(lambda r: sources(r, size).p_value(batch(r, 2, 50, size)), 20) >= 0.9


def test_two_batches_differ_only_if_the_site_or_the_mix_does():
    assert alarms(lambda r: p_value_between(batch(r, 0, 50, 4), batch(r, 0, 50, 4)), 200) <= 0.05
    assert alarms(lambda r: p_value_between(batch(r, 0), batch(r, 1)), 5) == 1
    skewed = [0.9, 0.05, 0.05]
    assert alarms(lambda r: p_value_between(batch(r, 0), batch(r, 0, shares=skewed)), 5) == 1


def test_a_site_that_was_included_is_no_longer_a_change():
    random = np.random.default_rng(0)
    before, seen, later = sources(random), batch(random, 2), batch(random, 2)
    after = before.including(seen.features, seen.labels)
    assert before.p_value(later) < FALSE_ALARM_RATE < after.p_value(later)


def test_four_patients_are_too_few_to_test():
    random = np.random.default_rng(0)
    few = batch(random, 2, 48, 12)
    assert sources(random).p_value(few) is None and p_value_between(batch(random, 0), few) is None


def test_every_stored_mean_is_over_five_images_and_every_image_is_in_one():
    labels, sites = np.repeat([0, 1, 2, 0, 1], [9, 3, 1, 6, 2]), np.repeat([0, 1], [13, 8])
    members = Reference.fit(np.eye(21), labels, sites).means > 0
    assert members.sum(1).min() >= 5 and np.all(members.sum(0) == 1)
    assert Reference.fit(np.eye(4), np.zeros(4, int)) is None


def test_images_that_never_vary_are_a_change_only_if_they_move():
    same = Batch(np.ones((20, 3), np.float32), np.zeros(20, int), np.arange(20))
    moved = Batch(same.features + 1, same.labels, same.groups)
    reference = Reference.fit(same.features, same.labels)
    assert min(reference.p_value(same), p_value_between(same, same)) > 0.5
    assert max(reference.p_value(moved), p_value_between(same, moved)) < FALSE_ALARM_RATE
