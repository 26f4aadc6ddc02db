"""MkDocs hooks, so that pages written for GitHub work on the site too.

A page may link to any file of the repository. The site shows that file under `repository/`.
"""

import os
import re
from pathlib import Path

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files, InclusionLevel
from mkdocs.structure.pages import Page

DOCS = Path(__file__).resolve().parent
ROOT = DOCS.parent
_LINKED_FILE = re.compile(r"(?<=\]\()(?!\w+:)[^)#\s]+")
_TABLE_ROW = re.compile(r"^\|.*", re.MULTILINE)
_CODE = re.compile(r"`[^`]+`")


def on_files(files: Files, config: MkDocsConfig) -> Files:
    unread = [DOCS / page.src_uri for page in files.documentation_pages()]
    while unread:
        page = unread.pop()
        for link in _LINKED_FILE.findall(page.read_text("utf-8")):
            target = (page.parent / link).resolve()
            if not target.is_file() or target.is_relative_to(DOCS):
                continue
            if (address := _address(target)) not in files.src_uris:
                shown = {"content": _as_page(target), "inclusion": InclusionLevel.NOT_IN_NAV}
                files.append(File.generated(config, address, **shown))
                unread += [target] if target.suffix == ".md" else []
    return files


def on_page_markdown(markdown: str, page: Page, **_: object) -> str:
    address = page.file.src_uri
    source = (
        ROOT / address.removeprefix("repository/") if page.file.generated_by else DOCS / address
    )

    def on_site(link: re.Match[str]) -> str:
        target = (source.parent / link[0]).resolve()
        if not target.is_file():
            return link[0]
        return Path(os.path.relpath(_address(target), Path(address).parent)).as_posix()

    return _TABLE_ROW.sub(_with_plain_bars, _LINKED_FILE.sub(on_site, markdown))


def _address(file: Path) -> str:
    if file.is_relative_to(DOCS):
        return file.relative_to(DOCS).as_posix()
    return f"repository/{file.relative_to(ROOT).as_posix().removesuffix('.md')}.md"


def _as_page(file: Path) -> str:
    text = file.read_text("utf-8")
    if file.suffix == ".md":
        return text
    title, language = file.relative_to(ROOT).as_posix(), file.suffix[1:] or "text"
    return f"---\nsearch:\n  exclude: true\n---\n# `{title}`\n\n````{language}\n{text}````\n"


def _with_plain_bars(row: re.Match[str]) -> str:
    """GitHub needs a backslash before a bar in a table's code, and MkDocs would show it."""
    return _CODE.sub(lambda code: code[0].replace("\\|", "|"), row[0])
