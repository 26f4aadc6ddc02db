import runpy
from pathlib import Path

from unseen.deep.core import Family
from unseen.learners.options import describe_options
from unseen.learners.registry import method_class, method_names

DOCS = Path(__file__).parents[2] / "docs"
TABLES = runpy.run_path(str(DOCS / "option_tables.py"))


def test_the_tables_of_options_are_up_to_date():
    for method in TABLES["built_in_methods"]():
        page = (DOCS / f"methods/{method.name}.md").read_text("utf-8")
        assert page == TABLES["updated_page"](method), "Run `make docs`."


def test_each_method_has_a_family_and_a_page_that_names_its_options():
    choosing = (DOCS / "choosing.md").read_text("utf-8")
    for name in method_names():
        if (method := method_class(name)).__module__.startswith("unseen."):
            assert method.family != Family.OTHER and f"(methods/{name}.md)" in choosing, name
            page = (DOCS / f"methods/{name}.md").read_text("utf-8")
            options = describe_options(method.options_class())
            assert [option for option in options if f"`{name}.{option}`" not in page] == [], name
