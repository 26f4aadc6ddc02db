import re

from unseen.support.tables import Grid, render

SCORES = [["erm", "9.5 ± 0.1", "80.0"], ["poem", "10.5 ± 0.2", "80.0"], ["1.5", "n/a", "79.9"]]
GRID = Grid("Accuracy (%) on site_1", ["Method", "a", "b"], SCORES, rivals="rows")


def bold(grid):
    return re.findall(r"\\textbf\{(.*?)\}", render([grid], "latex"))


def test_the_best_of_each_domain_is_bold_and_so_are_its_equals():
    assert sorted(bold(GRID)) == sorted(bold(GRID.transposed("Held out")))
    assert bold(GRID) == ["80.0", r"10.5 $\pm$ 0.2", "80.0"]


def test_counts_and_lone_rows_have_no_best():
    assert not bold(Grid("", GRID.header, SCORES))
    assert not bold(Grid("", GRID.header, SCORES[:1], rivals="rows"))


def test_minus_signs_are_true_and_hyphens_stay():
    table = render([Grid("", ["", "", ""], [["resnet-50", "-0.4", "[-2.1, -0.1]"]])], "latex")
    assert r"resnet-50 & $-$0.4 & {[}$-$2.1, $-$0.1{]} \\" in table


def test_tables_have_labels_of_their_own():
    other = Grid(GRID.title.replace("1", "2"), GRID.header, SCORES)
    assert (
        len(set(re.findall(r"\\label\{tab:([a-z0-9-]+)\}", render([GRID, other, GRID], "latex"))))
        == 3
    )
