"""HTML pages that are one file each, with no script and nothing to fetch."""

import re
from functools import cache
from typing import Any

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape

from unseen.support.tables import counted, percent, points
from unseen.support.version import __version__


def fill_page(package: str, template: str, **content: Any) -> str:
    """`template` is in the package's templates/, and may build on base.html and parts.html."""
    return _environment(package).get_template(template).render(version=__version__, **content)


@cache
def _environment(package: str) -> Environment:
    pages = Environment(
        loader=ChoiceLoader([PackageLoader(package), PackageLoader("unseen.support")]),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    pages.filters.update(percent=percent, points=points, counted=counted, with_code=_with_code)
    return pages


def _with_code(text: str) -> Markup:
    """Commands in backticks become code. All else is escaped."""
    return Markup(re.sub(r"`(unseen [\w -]+)`", r"<code>\1</code>", str(escape(text))))
