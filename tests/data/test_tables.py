import json
import logging
import unicodedata

import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from unseen.data.load import load_data
from unseen.data.readers import text
from unseen.support.errors import UserError

HEADER = ("path", "label", "domain")


@pytest.fixture
def frame(pictures):
    return pd.DataFrame(pictures.rows, columns=HEADER)


@pytest.mark.parametrize(
    ("suffix", "write"),
    [
        ("csv", lambda frame, path: frame.to_csv(path)),
        ("csv", lambda frame, path: frame.to_csv(path, index_label=False)),
        ("tsv", lambda frame, path: frame.to_csv(path, sep="\t", index=False)),
        ("txt", lambda frame, path: frame.to_csv(path, sep="\t", encoding="utf-16")),
        ("xlsx", lambda frame, path: frame.to_excel(path, startrow=2, startcol=1)),
        ("xlsx", lambda frame, path: frame.set_index(["domain", "label"]).to_excel(path)),
        ("parquet", lambda frame, path: frame.to_parquet(path)),
        ("jsonl", lambda frame, path: frame.to_json(path, orient="records", lines=True)),
        ("json", lambda frame, path: frame.to_json(path, orient="records", indent=2)),
        ("json", lambda frame, path: frame.to_json(path, orient="columns")),
        ("json", lambda frame, path: frame.to_json(path, orient="split")),
        ("json", lambda frame, path: frame.to_json(path, orient="table")),
    ],
)
def test_table_formats_give_the_folder_s_data(root, frame, suffix, write):
    write(frame[::-1], root.parent / f"table.{suffix}")
    data = load_data(root.parent / f"table.{suffix}", image_root=root)
    assert data.fingerprint == load_data(root).fingerprint
    assert not data.problems


def test_nested_json(root, pictures):
    nested = {}
    for path, label, domain in pictures.rows:
        nested.setdefault(domain, {}).setdefault(label, []).append(path)
    (root / "a.json").write_text(json.dumps(nested))
    assert pictures.are_in(load_data(root / "a.json"))


@pytest.mark.parametrize(
    "header",
    [("File Path", "CLASS", "Site"), ("filename", "y", "hospital"), ("pic", "category", "camera")],
)
def test_usual_headers_are_found_and_the_choice_is_shown(root, pictures, header, caplog):
    log = logging.getLogger("unseen")
    log.addHandler(caplog.handler)
    with caplog.at_level(logging.INFO, "unseen"):
        data = load_data(pictures.table(root / "a.csv", [header, *pictures.rows]))
    log.removeHandler(caplog.handler)
    assert pictures.are_in(data)
    assert all(repr(name) in caplog.text for name in header)


def test_two_candidates_are_named_and_flags_decide(root, frame, pictures):
    frame.assign(camera="x").to_csv(root / "a.csv")
    with pytest.raises(UserError, match=r"'domain', 'camera'.*--domain-column"):
        load_data(root / "a.csv")
    assert pictures.are_in(load_data(root / "a.csv", domain_column="Domain"))
    assert load_data(root / "a.csv", factor_columns=["camera"]).factors["camera"].names == ("x",)
    with pytest.raises(UserError, match="Did you mean 'camera'"):
        load_data(root / "a.csv", domain_column="camra")


def test_without_a_domain_column_there_is_one_domain(root, frame):
    assert load_data(frame.drop(columns="domain"), image_root=root).domains == ("all",)


@pytest.fixture(scope="module")
def shared_root(tmp_path_factory, pictures):
    return pictures.tree(tmp_path_factory.mktemp("table"), "{name}")


@given(
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "cp1252"]),
    delimiter=st.sampled_from(",;\t|"),
    ending=st.sampled_from(["\n", "\r\n"]),
    titles=st.lists(st.sampled_from([[], ["Image labels, 2024"], ["Site", "all"]]), max_size=3),
    note=st.text('a,;"\n é', max_size=6),
    pad=st.sampled_from(["", " ", "\xa0"]),
    order=st.permutations(range(4)),
    blank=st.integers(0, 13),
)
def test_a_csv_reads_the_same_however_it_was_saved(
    shared_root, pictures, encoding, delimiter, ending, titles, note, pad, order, blank
):
    rows = [(*HEADER, "note"), *((*row, note) for row in pictures.rows)]
    rows = [[pad + row[at] + pad for at in order] for row in rows]
    rows.insert(blank, [""] * 4)
    path = pictures.table(
        shared_root / "a.csv", titles + rows, encoding, delimiter=delimiter, lineterminator=ending
    )
    assert pictures.are_in(load_data(path))


@pytest.mark.parametrize(
    "spell",
    [
        lambda root, path: str(root / path),
        lambda root, path: path.replace("/", "\\"),
        lambda root, path: "D:\\old\\" + path.replace("/", "\\"),
        lambda root, path: unicodedata.normalize("NFD", path.upper()),
        lambda root, path: path.removesuffix(".png"),
    ],
)
def test_paths_from_other_systems_are_found(root, pictures, spell):
    rows = [(spell(root, path), *rest) for path, *rest in pictures.rows]
    path = pictures.table(root.parent / "a.csv", [HEADER, *rows])
    assert pictures.are_in(load_data(path, image_root=root))


def test_no_row_is_dropped_on_a_guess(root, pictures):
    rows = [HEADER, ["", "(kind)", ""], *pictures.rows, ["Total", "12", ""]]
    with pytest.raises(UserError, match=r"(?s)2 of 14.*row 2.*row 15.*--skip-bad"):
        load_data(pictures.table(root / "a.csv", rows))
    assert pictures.are_in(load_data(root / "a.csv", skip_bad=True))


def test_json_numbers_stay_as_written(root):
    (root / "a.jsonl").write_text('{"path": "north/cat/0.png", "label": 1.10}\n\n' * 2)
    assert load_data(root / "a.jsonl", target="class").classes == ("1.10",)


def test_utf_8_is_never_taken_for_a_code_page(tmp_path):
    content = "path,label\n" + "".join(f"img/{n}.png,{'猫狗'[n % 2]}\n" for n in range(200))
    (tmp_path / "a.csv").write_text(content, "utf-8")
    assert text.read_text(tmp_path / "a.csv") == content


def test_another_code_page_is_refused_until_it_is_named(root, pictures):
    names = {"cat": "кот", "dog": "собака"}
    rows = [(path, names[label]) for path, label, _ in pictures.rows[:6]]
    path = pictures.table(root / "a.csv", [HEADER[:2], *rows], "cp1251")
    with pytest.raises(UserError, match="--encoding"):
        load_data(path)
    assert load_data(path, encoding="cp1251").classes == ("кот", "собака")


@pytest.mark.parametrize("notes", [{1: '"', 3: '"'}, {7: '"blurry'}])
def test_a_stray_quote_never_swallows_rows(root, pictures, notes):
    rows = [f"{p[:-4]},{y},{d},{notes.get(n, 'ok')}" for n, (p, y, d) in enumerate(pictures.rows)]
    (root / "a.csv").write_text("\n".join(["image_id,label,site,notes", *rows]), "utf-8")
    with pytest.raises(UserError, match=f"row {min(notes) + 2}.*never closed"):
        load_data(root / "a.csv")


def test_values_stay_text(root, pictures):
    labels = ["007", "8", "NA", "None", "1", "1.0", "1.10", "1.1", "cat, dog", "=x", "no", "1e3"]
    rows = [(row[0], label, "01") for row, label in zip(pictures.rows, labels, strict=True)]
    data = load_data(pictures.table(root / "a.csv", [HEADER, *rows]), target="class")
    assert set(data.classes) == set(labels) - {"1.0"}
    assert data.domains == ("01",)


def test_a_workbook_is_read_as_it_is_shown(root, pictures):
    book = openpyxl.Workbook()
    book.active.append(["About this study"])
    sheet = book.create_sheet("images")
    sheet.append(HEADER)
    for number, (path, _, _) in enumerate(pictures.rows):
        sheet.append([path, (1, 2.0, "2")[number % 3], 7])
        sheet.cell(number + 2, 3).number_format = "000"
    book.copy_worksheet(sheet)
    book.save(root / "a.xlsx")
    data = load_data(root / "a.xlsx")
    assert (len(data), data.classes, data.domains) == (12, ("1", "2"), ("007",))
    assert {problem.kind for problem in data.problems} == {"other_sheets"}


def test_sheets_that_list_other_images_are_all_read(root, frame, pictures):
    with pd.ExcelWriter(root / "a.xlsx") as book:
        frame[:4].to_excel(book, sheet_name="Test", index=False)
        frame[4:].to_excel(book, sheet_name="Train", index=False)
    data = load_data(root / "a.xlsx")
    assert (len(data), len(data.test)) == (8, 4)
    assert pictures.are_in(load_data(root / "a.xlsx", use_test=True))
    assert len(load_data(root / "a.xlsx", keep="sheet=Test")) == 4


def test_bad_rows_are_named_or_dropped_and_recorded(root, pictures):
    path = pictures.rows[0][0]
    bad = [(path, "", "north"), (path, "cat", ""), ("gone.png", "cat", "north")]
    bad += [("", "cat", "north"), (path, "cat", "dog", "north")]
    file = pictures.table(root / "a.csv", [HEADER, *pictures.rows, *bad])
    with pytest.raises(UserError, match=r"(?s)5 of 17.*row 14.*row 15.*row 16.*row 17.*row 18"):
        load_data(file)
    data = load_data(file, skip_bad=True)
    assert pictures.are_in(data)
    expected = ["empty_label", "empty_domain", "missing_file", "missing_file", "long_row"]
    assert [problem.kind for problem in data.problems] == expected


def test_groups_and_factors_follow_their_rows(root, frame):
    frame = frame.assign(patient=[f"p{n // 4}" for n in range(12)], scanner=["a", "b", None] * 4)
    data = load_data(frame[::-1], image_root=root, group_column="patient", factor_columns="scanner")
    assert data.group.codes.tolist() == [n // 4 for n in range(12)]
    assert data.factors["scanner"].text([0, 1, 2]).tolist() == ["a", "b", "(unknown)"]
    assert [(p.kind, p.path) for p in data.problems] == [("group_spans_domains", "p1")]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "", "is empty"),
        ("a.csv", "path,label\n", "no rows"),
        ("a.csv", "a.png,cat,north\n", "no header"),
        ("a.csv", "path,kind\na.png,cat\n", "'kind'.*--label-column"),
        ("a.csv", 'path,label,note\na.png,cat,"oops\nb.png,dog,\n', "row 2.*never closed"),
        ("a.csv", "path,label\na.png,cat\n", "--image-root"),
        ("a.jsonl", '{"path": "a.png"}\n{"path": }', "line 2"),
        ("a.json", '{"a": {"cat": ["1"], "cat": ["2"]}}', "'cat' twice"),
        ("a.json", "[" * 100_000, "nested too deeply"),
        ("a.json", "3", "layout"),
        ("a.json", '[{"path": "a.png",}]', "line 1, column 1[89]"),
        ("a.xlsx", "text", "Cannot read the workbook"),
        ("a.parquet", "text", "Cannot read the Parquet"),
        ("a.xls", "text", "Save them as .xlsx"),
    ],
    ids=lambda value: value[:12],
)
def test_faulty_tables_are_named(tmp_path, name, content, message):
    (tmp_path / name).write_text(content)
    with pytest.raises(UserError, match=message):
        load_data(tmp_path / name)


def test_the_row_limit(root, pictures, monkeypatch):
    monkeypatch.setattr(text, "MAX_ROWS", 11)
    with pytest.raises(UserError, match="over 11 rows"):
        load_data(pictures.table(root / "a.csv", [HEADER, *pictures.rows]))


@pytest.mark.parametrize("base", [0, 1])
def test_split_lists_take_class_names_from_folders(tmp_path, pictures, base):
    pictures.tree(tmp_path / "images", "{domain}/{label}/a {file}")
    for domain, start in (("north", 0), ("süd", 6)):
        lines = [
            f"{domain}/{label}/a {start + n:02}.png {base + (label == 'dog')}"
            for n, (_, label, _) in enumerate(pictures.rows[:6])
        ]
        (tmp_path / f"{domain}_test_kfold.txt").write_text("\r\n".join(lines), "utf-8")
        (tmp_path / f"{domain}_train.txt").write_text("\n".join(lines[:2]), "utf-8")
    (tmp_path / "north_val.txt").write_text("north/cat/a 00.png 5")
    (tmp_path / "README.txt").write_text("Version 2")
    assert len(load_data(tmp_path, image_root=tmp_path / "images").test) == 8
    data = load_data(tmp_path, image_root=tmp_path / "images", use_test=True)
    assert pictures.are_in(data)
    assert [(p.kind, p.left_out) for p in data.problems] == [
        ("label_disagrees", 0),
        ("repeated", 5),
    ]
    assert data.problems[0].path == "north/cat/a 00.png"


def test_split_lists_without_class_folders_agree_on_their_base(tmp_path, pictures):
    for domain, base in (("a", 0), ("b", 1)):
        lines = [f"{pictures.write(tmp_path / f'{domain}{n}.png').name} {n + base}" for n in (0, 1)]
        (tmp_path / f"{domain}.txt").write_text("\n".join(lines))
    data = load_data(tmp_path)
    assert (data.classes, data.label.codes.tolist()) == (("0", "1"), [0, 1, 0, 1])


def test_other_columns_and_descriptions_follow_their_images(root, frame):
    frame = frame.assign(Sex=["f", "m", None] * 4, outline="1 " * 200)
    describe = {"CAT": "a small cat", "hound": "a dog"}
    data = load_data(
        frame[::-1], image_root=root, rename={"cat": "puss", "dog": "hound"}, describe=describe
    )
    assert set(data.columns) == {"domain", "Sex"}
    some = data.subset([4, 2, 0])
    expected = frame.set_index("path")["Sex"].fillna("")
    assert some.column("sex").text([0, 1, 2]).tolist() == [
        expected[p[len(str(root)) + 1 :]] for p in some.paths
    ]
    assert [str(root / path) for path in some.typed_paths] == list(some.paths)
    assert some.images[0].tobytes() == data.images[4].tobytes()
    assert some.fingerprint == data.fingerprint_of([4, 2, 0])
    assert some.descriptions == {"hound": "a dog", "puss": "a small cat"}
    with pytest.raises(UserError, match="Did you mean 'cat'"):
        load_data(frame, image_root=root, describe={"cats": "a cat"})
    with pytest.raises(UserError, match=r"'age'.*Sex"):
        data.column("age")
