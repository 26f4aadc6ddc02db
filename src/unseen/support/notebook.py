"""Pieces of HTML for a notebook to show. They have no style sheet, and so take its theme."""

import base64
from html import escape
from io import BytesIO

from PIL import Image

from unseen.support.tables import Grid


def fragment(*parts: str | Grid) -> str:
    """A paragraph for each text, and a table for each grid."""
    return "".join(_table(part) if isinstance(part, Grid) else _text(part) for part in parts)


def figure(image: Image.Image, caption: str, side: int) -> str:
    return (
        '<figure style="display:inline-block;margin:4px">'
        f'<img src="{jpeg_address(image, side)}" alt="{escape(caption)}">'
        f"<figcaption>{escape(caption)}</figcaption></figure>"
    )


def jpeg_address(image: Image.Image, side: int) -> str:
    """A `data:` address of the image, at no more than `side` pixels."""
    small, file = image.copy(), BytesIO()
    small.thumbnail((side, side))
    small.save(file, "jpeg", quality=85)
    return f"data:image/jpeg;base64,{base64.b64encode(file.getvalue()).decode()}"


def _text(text: str) -> str:
    tag = "pre" if "\n" in text else "p"
    return f"<{tag}>{escape(text)}</{tag}>"


def _table(grid: Grid) -> str:
    def row(cells: list[str], tag: str) -> str:
        return "<tr>" + "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in cells) + "</tr>"

    body = "".join(row(cells, "td") for cells in grid.rows)
    return (
        f"<p><b>{escape(grid.title)}</b></p>"
        f"<table><thead>{row(grid.header, 'th')}</thead><tbody>{body}</tbody></table>"
        + "".join(f"<p><small>{escape(note)}</small></p>" for note in grid.notes)
    )
