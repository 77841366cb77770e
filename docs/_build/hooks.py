"""MkDocs hooks: the README is the home page, and the API reference must cover every public name."""

import re
from collections.abc import Iterator
from pathlib import Path

import griffe
from mkdocs.plugins import get_plugin_logger

import fewdim

ROOT = Path(__file__).resolve().parents[2]
LINK = re.compile(r"\[([^\[\]]*)\]\(([^)\s]+)\)")

log = get_plugin_logger("fewdim")


def on_page_markdown(markdown, *, page, **_):
    if page.file.src_uri == "index.md":
        markdown = (ROOT / "README.md").read_text(encoding="utf-8")
        return LINK.sub(_seen_from_docs, markdown)
    return markdown


def on_page_content(html, *, page, **_):
    if page.file.src_uri == "api.md":
        for name in _public_names():
            if f'id="{name}"' not in html:
                log.warning(f"api.md lacks {name}")
        for estimator in (fewdim.MultiIndexRegressor, fewdim.MultiIndexClassifier):
            _check_estimator(estimator, html)
    return html


def _seen_from_docs(link: re.Match[str]) -> str:
    """A link of the README. One to a file that is not part of the site keeps only its text."""
    text, target = link.groups()
    if target.startswith("docs/"):
        return f"[{text}]({target.removeprefix('docs/')})"
    return text if (ROOT / target).exists() else link[0]


def _public_names() -> Iterator[str]:
    package = griffe.load("fewdim", search_paths=[ROOT / "src"])
    for module in (package, *package.modules.values()):
        if not module.name.startswith("_"):
            yield from (f"{module.path}.{name}" for name in module.exports)


def _check_estimator(estimator: type, html: str) -> None:
    """Its parameters and attributes come from a private base class, and are easily lost."""
    path = f"fewdim.{estimator.__name__}"
    introduction = html.partition(f'id="{path}"')[2].partition(f'id="{path}.')[0]
    for parameter in estimator().get_params():
        if f"<b><code>{parameter}</code></b>" not in introduction:
            log.warning(f"api.md does not describe the parameter {parameter} of {path}")
    for attribute in dir(estimator):
        if re.fullmatch(r"[a-z]\w*_", attribute) and f'id="{path}.{attribute}"' not in html:
            log.warning(f"api.md lacks {path}.{attribute}")
