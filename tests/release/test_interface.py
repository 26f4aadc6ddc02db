"""Every name in 0.1.0 still exists. 0.1.0.json was read from that release; never regenerate it."""

import json
import re
from pathlib import Path
from pkgutil import resolve_name

import pytest
from release.interface import flags_of, parameters_of, printed

RELEASED = json.loads(Path(__file__).with_name("0.1.0.json").read_text())


def each(part):
    return pytest.mark.parametrize(("name", "released"), RELEASED[part].items(), ids=RELEASED[part])


@each("commands")
def test_a_command_keeps_its_flags(name, released):
    assert set(released) <= set(flags_of(name))


@each("names")
def test_a_module_keeps_its_names(name, released):
    home = resolve_name(name)
    assert [member for member in released if not hasattr(home, member)] == []


@each("functions")
def test_a_function_takes_the_calls_that_it_took(name, released):
    now = parameters_of(resolve_name(name))
    assert now["positional"][: len(released["positional"])] == released["positional"]
    assert set(released["keyword"]) <= {*now["positional"], *now["keyword"]}
    assert set(now["required"]) <= set(released["required"])


@each("methods")
def test_a_method_keeps_its_options(name, released):
    assert re.search(rf"^\W*{name}\s", printed("methods"), re.M)
    listed = re.findall(rf"^\W*{name}\.(\w+)", printed("methods", name), re.M)
    became_settings = {"copies", "copies_share"} if name == "lda" else set()
    assert set(released) - became_settings <= set(listed)
