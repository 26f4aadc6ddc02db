import re

import pytest

from unseen.cli import main
from unseen.cli.config_file import read_config
from unseen.support.errors import UserError

TEXT = "---\nlr:\t5e-5\t# small\nholdout: [007, no]\nrename:\n  Vögel: bird\nweights:\n---\n"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("ending", ["\n", "\r\n"])
def test_values_stay_text_in_any_encoding(tmp_path, encoding, ending):
    (tmp_path / "c.yaml").write_text(TEXT, encoding, newline=ending)
    expected = {"lr": "5e-5", "holdout": ["007", "no"], "rename": {"Vögel": "bird"}}
    assert read_config(tmp_path / "c.yaml") == expected


def test_merged_maps_and_empty_files(tmp_path):
    path = tmp_path / "c.yaml"
    path.write_text("coral: &base {weight: 1, x: 2}\nmmd: {weight: 3, <<: *base}")
    assert read_config(path)["mmd"] == {"weight": "3", "x": "2"}
    path.write_text("# nothing yet\n")
    assert read_config(path) == {}


ALIASES = "a0: &a0 x\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(30))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("coral:\n\tweight: 1", "line 2.*tab"),
        ("lr: 1\nsteps: 2\nlr: 3", "line 3.*a second time"),
        ('image_root: "C:\\Users\\me"', "single quotes"),
        ("lr=1", "key: value"),
        ("a: 1\n---\nb: 2", "one document"),
        ("a: 1\nb: “bird”", "line 2.*curly quotes"),
        ("a:\n\xa0\xa0b: 1", "line 2.*no-break"),
        ("a: &a [*a]", "recursive"),
        pytest.param(ALIASES, "over 100,000 values", id="aliases"),
    ],
)
def test_faults_are_named(tmp_path, text, message):
    (tmp_path / "c.yaml").write_text(text)
    with pytest.raises(UserError, match=message):
        read_config(tmp_path / "c.yaml")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("skip_bad: perhaps", "skip_bad cannot be 'perhaps'.*boolean"),
        ("path-column: [a, b]", "path_column cannot be.*string"),
        ("grup_column: a", "c.yaml.*grup_column"),
        ("corall: {weight: 1}", "corall.*Did you mean 'coral'"),
        ("rename: [a]", "rename cannot be.*dictionary"),
    ],
)
def test_a_value_of_the_wrong_kind_is_named(root, tmp_path, capsys, text, message):
    (tmp_path / "c.yaml").write_text(text)
    with pytest.raises(SystemExit, match="2"):
        main(["inspect", str(root), "--config", str(tmp_path / "c.yaml")])
    assert re.search(message, capsys.readouterr().err)


def test_any_flag_is_a_key_and_the_command_line_wins(root, pictures, command):
    rows = [("path", "kind", "place"), *pictures.rows]
    table = pictures.table(root.parent / "a.csv", rows)
    config = root.parent / "c.yaml"
    config.write_text("image-root: data\nlabel_column: kind\nsheet: s.png\nseeds: 2\n")
    assert command("inspect", table, "--config", config, "--json")["domains"]["all"]["cat"] == 6
    assert (root.parent / "s.png").exists()
    counts = command("inspect", table, "--config", config, "--label-column", "place", "--json")
    assert counts["domains"]["all"]["north"] == 6


def test_filters_and_new_names_from_a_file(root, command):
    config = root.parent / "c.yaml"
    config.write_text("keep: {domain: [north]}\nrename:\n  dog:\n  domains: {'*': any}\n")
    assert command("inspect", root, "--config", config, "--json")["domains"] == {"any": {"cat": 3}}
    config.write_text("rename: {dog: null, cat: 'null'}")
    assert command("inspect", root, "--config", config, "--json")["domains"]["süd"] == {"null": 3}
