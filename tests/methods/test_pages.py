import re
from pathlib import Path

import pytest

from unseen.core.options import describe_options
from unseen.core.registry import method_class, method_names

PAGES = Path(__file__).parents[2] / "docs" / "methods"
BUILT_IN = [name for name in method_names() if method_class(name).__module__.startswith("unseen.")]


@pytest.mark.parametrize("name", BUILT_IN)
def test_a_methods_page_names_each_of_its_options(name):
    page = (PAGES / f"{name}.md").read_text(encoding="utf-8")
    if name == "cdann":
        page = (PAGES / "dann.md").read_text(encoding="utf-8").replace("`dann.", "`cdann.")
    options = describe_options(method_class(name).options_class())
    assert [option for option in options if not re.search(rf"`({name}\.)?{option}`", page)] == []
