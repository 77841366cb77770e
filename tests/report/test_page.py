"""The whole page, read as a browser would parse it."""

import base64
from dataclasses import replace
from html.parser import HTMLParser
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest

from fewdim import MultiIndexClassifier, MultiIndexRegressor
from fewdim._estimators.base import of_table
from fewdim._report import pictures, tables
from fewdim._report.report import render
from fewdim._report.rows import ReportRows

NAMES = ["<script>x</script>", r"$\nosuch_1$", '"><b>温度\x07\u202e']
X = np.random.default_rng(0).uniform(-1, 1, (60, 3)) * [1, 100, 1]


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.addresses, self.texts = set(), [], []
        self.scripts = []
        self.feed(html)
        self.text = "\n".join(self.texts)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.scripts += [dict(attributes)] * (tag == "script")
        self.addresses += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.texts.append(data)

    def picture_texts(self):
        svgs = (base64.b64decode(address.partition(",")[2]) for address in self.addresses)
        return [set(ElementTree.fromstring(svg).itertext()) for svg in svgs]


def rows_of(X, y, kind=MultiIndexRegressor, targets=("y",), notes=(), **arguments):
    frame = pd.DataFrame(X, columns=NAMES)
    model = kind(effort="quick", random_state=0, **arguments).fit(frame, y)
    return ReportRows(of_table(model, targets, notes), frame, y, "runs.csv")


@pytest.fixture(scope="module")
def two_outputs():
    Y = np.c_[X[:, 0] ** 2, np.exp(X[:, 1] / 100)]
    names = {"targets": ["<i>lift", "$drag"], "notes": ["Left out '<u>'."]}
    return rows_of(X, Y, rank=2, log_target=[1], **names)


@pytest.fixture(scope="module")
def page(two_outputs):
    return Page(render(two_outputs))


@pytest.mark.filterwarnings("ignore:The input .* is a copy")
def test_the_page_needs_nothing_from_outside(page):
    assert len(page.addresses) == 15
    assert all(address.startswith("data:image/svg+xml;base64,") for address in page.addresses)
    assert not page.tags & {"link", "iframe"}
    assert "url(" not in page.text


def test_names_are_text_on_the_page_and_in_its_pictures(page):
    shown = [*NAMES[:2], '"><b>温度\ufffd\ufffd']
    assert set(shown) | {"<i>lift", "Left out '<u>'."} <= set(page.texts)
    assert not page.tags & {"i", "u"}
    assert page.scripts == [{"type": "application/json"}, {}]  # the model, and the page's own
    assert sum(set(shown) <= texts for texts in page.picture_texts()) == 3
    assert any("observed $drag" in texts for texts in page.picture_texts())


def test_each_output_has_its_score_and_its_error_in_its_own_units(page, two_outputs):
    (_, score, leading), _ = tables.outputs(two_outputs)
    assert float(score) == pytest.approx(two_outputs.model.output_scores_[0], abs=1e-3)
    assert leading.startswith(f"{NAMES[0]} (100%)")
    assert leading in page.texts
    assert " for <i>lift and a factor of 1.0" in page.text


def test_the_table_of_directions_gives_the_indices(two_outputs):
    model = two_outputs.model
    table, whole = tables.directions(two_outputs, None)
    cells = {row[0]: row for row in table.rows}
    *per_unit, mean = np.array([[cells[n][j] for n in NAMES] for j in (2, 4, 5)], dtype=float)
    assert whole is None
    np.testing.assert_allclose((X - mean) @ np.transpose(per_unit), model.transform(X), atol=5e-3)


def test_a_long_table_is_cut_and_kept_whole_behind_it(two_outputs, monkeypatch):
    monkeypatch.setattr(tables, "FIRST_INPUTS", 2)
    first, whole = tables.directions(two_outputs, None)
    assert {row[0] for row in first.rows} == set(NAMES[:2])
    assert len(whole.rows) == 3


def test_many_rows_are_sampled_and_the_picture_stays_small(two_outputs):
    many = np.random.default_rng(1).uniform(-1, 1, (100_000, 3))
    rows = replace(two_outputs, X=pd.DataFrame(many, columns=NAMES), y=np.exp(many[:, :2]))
    picture = next(pictures.of_shape(rows))
    assert picture.caption.startswith("2,000 of the 100,000 new rows")
    assert len(picture.address) < 250_000


def test_a_classifier_shows_its_classes():
    y = np.where(X[:, 0] > 0, "_up", "$down")
    page = Page(render(rows_of(X, y, MultiIndexClassifier, rank=1)))
    assert "its training accuracy is" in page.text
    assert "R²" not in page.text
    assert sum({"_up", "$down"} <= texts for texts in page.picture_texts()) == 2


@pytest.mark.filterwarnings("ignore:No direction")
def test_a_constant_target_gets_a_page_and_always_the_same():
    rows = rows_of(X, np.ones(len(X)))
    html = render(rows)
    assert "No direction was kept" in html
    assert "nan" not in Page(html).text
    assert html == render(rows)
