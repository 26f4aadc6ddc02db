"""Images of one patient are grouped without being asked."""

import numpy as np
import pytest

from unseen.data.groups import domains_are_patients
from unseen.data.load import load_data
from unseen.data.splits import split, units_of_rows
from unseen.data.unlabelled import images_in

PAIRS = [n // 2 for n in range(24)]
LABELS = ["ill"] * 12 + ["well"] * 12


def partition(ids):
    return sorted(np.flatnonzero(np.array(ids) == one).tolist() for one in set(ids))


@pytest.mark.parametrize(
    "title", ["Patient ID", "patient", "lesion_id", "subject", "PatID", "case_no", "slide", "group"]
)
def test_a_recognised_column_keeps_its_images_on_one_side(pictures, title):
    frame = pictures.frame(24, label=LABELS, **{title: PAIRS})
    data = load_data(frame)
    assert data.fingerprint == load_data(frame, group_column=title).fingerprint
    assert partition(units_of_rows(data, np.arange(24), 0)) == partition(PAIRS)
    parts = split(data, [], "stratified", 0)
    assert len(parts.validation) and not {*parts.validation // 2} & {*parts.train // 2}
    assert partition(images_in(frame).groups) == partition(PAIRS)
    assert load_data(frame, group_column="none").group is None


@pytest.mark.parametrize(
    "columns",
    [
        {"patient": ["yes", "no"] * 12},
        {"patient": range(24)},
        {"lesion": ["mole", "wart", "scar"] * 8},
        {"group": ["arm 1", "arm 2"] * 12},
        {"patient": ["p1", "p2"] * 12, "site": ["a", "b"] * 12},
        {"lesion": PAIRS, "label": PAIRS},
        {"subject_id": PAIRS, "label": PAIRS},
        {"patient_age": PAIRS},
    ],
)
def test_a_column_that_holds_no_ids_does_not_group(pictures, columns):
    assert load_data(pictures.frame(24, **{"label": LABELS} | columns)).group is None


def test_the_lesion_groups_where_the_patient_is_unknown(pictures):
    patients = ["1"] * 4 + ["2"] * 4 + ["NA", ""] * 8
    data = load_data(pictures.frame(24, label=LABELS, lesion_id=PAIRS, patient_id=patients))
    assert partition(data.group.codes) == partition([0] * 4 + [1] * 4 + PAIRS[8:])


@pytest.mark.parametrize(
    "name",
    [
        "{label}/photo{pair}_jpg.rf.{n:032x}.jpg",
        "{site}/{label}/patient{pair:05}/study{n}/view.png",
        "{site}/{label}/sub-{pair}_{n}.png",
        "{site}/{label}/scene {pair}/{n}.png",
    ],
)
def test_groups_in_the_names_of_files(tmp_path, pictures, name):
    pairs = {}
    for n, (pair, label) in enumerate(zip(PAIRS, LABELS, strict=True)):
        file = name.format(n=n, pair=pair, label=label, site="ab"[pair % 2])
        pairs[str(pictures.write(tmp_path / file))] = pair
    data, listed = load_data(tmp_path), images_in(tmp_path)
    assert partition(data.group.codes) == partition([pairs[path] for path in data.paths])
    assert partition(listed.groups) == partition([pairs[path] for path in listed.paths])


def test_per_groups_unless_a_larger_group_is_known(pictures):
    frame = pictures.frame(24, label=LABELS, part=PAIRS)
    data = load_data(frame, per="part")
    assert partition(data.per.codes) == partition(data.group.codes) == partition(PAIRS)
    assert data.subset([5, 0]).per.text([0, 1]).tolist() == ["2", "0"]
    assert images_in(frame, per="Part").per == list(map(str, PAIRS))
    data = load_data(frame.assign(patient=[n // 4 for n in range(24)]), per="part")
    assert (len(data.per.names), len(data.group.names)) == (12, 6)


def test_domains_that_are_patients_are_known(pictures):
    frame = pictures.frame(4, label=list("xyxy"), patient_id=list("aabb"), site=list("aabc"))
    assert domains_are_patients(load_data(frame, domain_column="patient_id"))
    assert domains_are_patients(load_data(frame.assign(site=["Patient 1"] * 2 + ["patient2"] * 2)))
    assert not domains_are_patients(load_data(frame))
