import csv
import shlex

import numpy as np
import pytest
from fake_runs import DOMAINS, fake_comparison, fake_run

from unseen.api.reporting import read_findings
from unseen.data.benchmarks.catalogue import BENCHMARKS
from unseen.presets import preset_named
from unseen.report.comparison import summarize
from unseen.report.files import write_report
from unseen.support.errors import UserError


def words(comparison):
    return " ".join(str(comparison).split())


@pytest.mark.parametrize(
    ("accuracies", "best"),
    [
        ({"erm": 0.8, "coral": [0.86, 0.76, 0.84, 0.79]}, "erm"),
        ({"erm": 0.8, "coral": [0.86, 0.76, 0.84, 0.79], "auto": 0.8}, "auto"),
        ({"erm": 0.8, "coral": 0.9, "mixup": 0.95, "auto": 0.8}, "mixup"),
        ({"erm": 0.8, "auto": 0.795}, "auto"),
        ({"erm": 0.8, "auto": 0.65}, "erm"),
        ({"coral": 0.8, "mixup": 0.95}, "mixup"),
    ],
)
def test_a_method_is_recommended_only_if_it_wins_beyond_noise(tmp_path, accuracies, best):
    comparison = summarize(fake_comparison(tmp_path, accuracies))
    assert comparison.best == best
    assert ("is better than" in words(comparison)) == (best == "mixup")
    assert str(comparison).endswith(comparison.next_command)


def test_results_csv_has_a_row_per_run_and_equals_the_table(tmp_path):
    comparison = summarize(fake_comparison(tmp_path, {"coral": 0.75, "erm": 0.8}, seeds=2))
    write_report(comparison, tmp_path)
    header, *rows = csv.reader((tmp_path / "results.csv").read_text().splitlines())
    released = "method,holdout,seed,accuracy,balanced_accuracy,source_accuracy,seconds"
    assert ",".join(header) == f"{released},macro_f1,auroc"
    assert rows[0] == ["erm", "north", "0", "0.8", "0.8", "0.9", "2.0", "0.8", "0.8"]
    assert len(rows) == 16
    assert rows == comparison.table.astype(str).to_numpy().tolist()


def test_differences_are_paired_by_seed(tmp_path):
    runs = fake_comparison(tmp_path, {"erm": 0.6, "coral": 0.6})
    runs += [fake_run(tmp_path, "coral", domain, 0.9, seed=1) for domain in DOMAINS]
    comparison = summarize(runs)
    (gain,) = comparison.leading.gains.values()
    assert gain.here.mean == 0
    assert "erm lacks seed 1 with north, south, east, west held out" in words(comparison)


def test_a_method_that_lacks_a_domain_has_no_mean_and_cannot_win(tmp_path):
    comparison = summarize(fake_comparison(tmp_path, {"erm": 0.7, "coral": 0.99})[:-1])
    assert comparison.best == "erm"
    assert "coral 99.0 99.0 99.0 n/a n/a n/a" in words(comparison)
    assert "coral lacks seed 0 with west held out" in words(comparison)


def test_other_backbones_get_a_table_and_other_options_a_row(tmp_path):
    runs = fake_comparison(tmp_path, {"erm": 0.7, "coral": 0.7})
    runs += fake_comparison(tmp_path, {"coral": 0.9}, overrides={"coral.weight": 5.0})
    runs += fake_comparison(tmp_path, {"erm": 0.8}, settings={"backbone": "resnet18"})
    comparison = summarize(runs)
    labels = [[row.label for row in table.rows] for table in comparison.rankings]
    assert labels == [["erm", "coral", "coral (coral.weight=5)"], ["erm"]]
    assert "--set coral.weight=5.0" in comparison.next_command
    assert not comparison.table.duplicated(["method", "holdout", "seed"]).any()


def test_a_gain_is_measured_against_erm_with_the_same_settings(tmp_path):
    runs = fake_comparison(tmp_path, {"erm": 0.6})
    runs += fake_comparison(tmp_path, {"erm": 0.9, "coral": 0.9}, overrides={"steps": 5000})
    assert [row.label for row in summarize(runs).leading.winners] == ["erm (steps=5000)"]


def test_always_naming_the_common_class_is_not_success(tmp_path):
    labels = (np.arange(400) >= 360).astype(int)
    runs = fake_comparison(tmp_path, {"erm": 0.9}, labels=labels)
    assert summarize(runs).verdict.grade == "does not work"


def test_with_unequal_classes_balanced_accuracy_decides(tmp_path):
    labels = (np.arange(400) >= 360).astype(int)
    runs = fake_comparison(tmp_path, {"erm": 0.9}, labels=labels)
    fair = np.arange(400) % 8 > 0
    runs += [fake_run(tmp_path, "coral", domain, fair, labels=labels) for domain in DOMAINS]
    assert summarize(runs).best == "coral"


@pytest.mark.parametrize(
    ("accuracies", "expected"),
    [(0.8, "80.0%"), ([1, 1, 0.995, 0.99], "99.6%"), ([1, 1, 1, 0.9975], "99.9%"), (1.0, "100.0%")],
)
def test_a_model_that_errs_is_never_rounded_up_to_perfect(tmp_path, accuracies, expected):
    text = words(summarize(fake_comparison(tmp_path, {"erm": accuracies})))
    assert f"balanced accuracy was {expected}" in text


def test_a_perfect_score_is_100_percent_whatever_the_number_of_images(tmp_path):
    # Many sizes, because the processor decides for which of them the weights sum to under 1.
    for images in range(40, 56):
        run = fake_run(tmp_path / str(images), "erm", "north", np.ones(images, bool))
        assert "balanced accuracy was 100.0%" in summarize([run]).verdict.headline


@pytest.mark.parametrize("changes", [(40, 80, -120), (-40, -80, 120), (12, 28, -40), (4, 8, -12)])
def test_a_domain_where_the_seeds_cancel_is_a_tie(tmp_path, changes):
    runs = fake_comparison(tmp_path, {"erm": 0.6}, seeds=3)
    for seed, change in enumerate(changes):
        runs.append(fake_run(tmp_path, "coral", "north", 0.8, seed=seed))
        runs += [fake_run(tmp_path, "coral", d, 0.6 + change / 400, seed=seed) for d in DOMAINS[1:]]
    (gain,) = summarize(runs).leading.gains.values()
    assert gain.ahead == 1


def test_one_domain_says_what_it_cannot_show(tmp_path):
    runs = [
        fake_run(tmp_path, method, "north", accuracy, extra={"unseen digits": 0.625})
        for method, accuracy in (("erm", 0.8), ("coral", 0.97))
    ]
    text = words(summarize(runs))
    assert "coral is better than plain training (erm) on north" in text
    assert "tested at one site only" in text
    assert "Unseen digits" in text and "62.5" in text


def test_dozens_of_domains_stay_within_the_line(tmp_path):
    domains = tuple(f"hospital number {n}" for n in range(24))
    text = str(summarize(fake_comparison(tmp_path, {"erm": 0.8}, domains=domains)))
    assert max(map(len, text.splitlines())) <= 100
    assert all(f"\n{domain} " in text for domain in domains)


def test_the_next_command_repeats_the_data_flags_and_settings(tmp_path):
    origin = {"source": "/it's $here/t.csv", "group_column": "patient id", "skip_bad": True}
    origin |= {
        "factor_columns": ["scanner"],
        "label_column": ["a", "b"],
        "rename": {"vogel": "bird"},
    }
    origin |= {"test_split": {"fold": ["4", "5"]}, "use_test": True, "keep": {"age": "7"}}
    overrides = {"max_error": 0.05, "steps": 50, "betas": [0.5, 0.9], "device": "cuda:1"}
    runs = fake_comparison(tmp_path, {"erm": 0.8}, data={"origin": origin}, overrides=overrides)
    comparison = summarize(runs)
    write_report(comparison, tmp_path)
    (rename,) = tmp_path.glob("*.names-for-train.yaml")
    assert shlex.split(comparison.next_command) == [
        *("unseen", "train", "/it's $here/t.csv", "--method", "erm", "--preset", "quick"),
        *("--group-column", "patient id", "--skip-bad", "--factor-column", "scanner"),
        *("--label-column", "a,b"),
        *("--test-split", "fold=4", "--test-split", "fold=5", "--use-test", "--keep", "age=7"),
        *(
            "--config",
            str(rename),
            "--max-error",
            "0.05",
            "--steps",
            "50",
            "--set",
            "betas=0.5,0.9",
        ),
        *("--out", "model"),
    ]
    assert '"vogel": "bird"' in rename.read_text()


@pytest.mark.parametrize(
    "change", [{}, {"backbone": "resnet18"}, {"steps": 9}, {"preset": "quick"}, {"share": 2}]
)
def test_published_figures_appear_only_in_their_setting(tmp_path, change):
    theirs = preset_named("poem-paper").defaults("pacs", ["poem"])
    settings = {**theirs, "preset": "poem-paper", **change}
    sizes = BENCHMARKS["pacs"].images
    counts = {domain: {"cat": size // change.get("share", 1)} for domain, size in sizes.items()}
    data = {"benchmark": "pacs", "counts": counts}
    runs = fake_comparison(tmp_path, {"poem": 0.5}, 1, tuple(sizes), settings=settings, data=data)
    assert ("Published, not measured here" in words(summarize(runs))) == (not change)


def test_what_was_left_out_or_failed_is_said(tmp_path):
    runs = fake_comparison(tmp_path, {"erm": 0.8}, notes=["Not the paper's backbone."])
    text = words(summarize(runs, left_out={"mixup": "needs pixels"}, failures={"irm.0": "NaN"}))
    assert all(part in text for part in ("mixup: needs pixels", "irm.0: NaN", "paper's backbone"))
    with pytest.raises(UserError, match="NaN"):
        summarize([], failures={"irm.0": "NaN"})


def test_latex_can_be_one_table_with_the_published_names(tmp_path):
    fake_comparison(tmp_path, {"erm": 0.8, "groupdro+swad": 0.9, "mine": 0.7})
    latex = read_findings([tmp_path]).render("latex", one_table=True)
    names = [line.split(" & ")[0] for line in latex.splitlines() if " & " in line]
    assert names == ["Method", "ERM", "GroupDRO+SWAD", "mine"]


def test_an_edited_file_stops_the_report_before_any_is_replaced(tmp_path):
    write_report(summarize(fake_comparison(tmp_path, {"erm": 0.8})), tmp_path)
    before = (tmp_path / "results.csv").read_text()
    with (tmp_path / "suspects.csv").open("a") as file:
        file.write("my own remark")
    with pytest.raises(UserError, match="would be lost"):
        write_report(summarize(fake_comparison(tmp_path, {"coral": 0.7})), tmp_path)
    assert (tmp_path / "results.csv").read_text() == before
