"""Write each method's table of options into its page, from the code. Run it with `make docs`."""

import re
from pathlib import Path

from unseen.deep.core import Method
from unseen.learners.options import describe_options
from unseen.learners.registry import method_class, method_names

PAGES = Path(__file__).with_name("methods")
_TABLE = re.compile(r"^\| Option \|.*\n(?:\|.*\n)*", re.MULTILINE)


def built_in_methods() -> list[type[Method]]:
    every = map(method_class, method_names())
    return [method for method in every if method.__module__.startswith("unseen.deep.methods.")]


def updated_page(method: type[Method]) -> str:
    """The page, with a new table wherever a line starts with `| Option |`."""
    rows = ["| Option | Default | Meaning |\n", "|---|---|---|\n"]
    for name, option in describe_options(method.options_class()).items():
        defaults = [_shown(option["default"])]
        for preset, values in method.preset_options.items():
            if values.get(name, option["default"]) != option["default"]:
                defaults.append(f"`{preset}`: {_shown(values[name])}")
        rows.append(f"| `{method.name}.{name}` | {'; '.join(defaults)} | {option['meaning']} |\n")
    page = (PAGES / f"{method.name}.md").read_text("utf-8")
    return _TABLE.sub(lambda _: "".join(rows), page)


def _shown(value: object) -> str:
    if isinstance(value, tuple):
        return ",".join(map(_shown, value)) or "none"
    return f"{value:.4g}" if isinstance(value, float) else str(value).lower()


if __name__ == "__main__":
    for method in built_in_methods():
        (PAGES / f"{method.name}.md").write_text(updated_page(method), "utf-8")
