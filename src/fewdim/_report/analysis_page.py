"""The page that `fewdim analyze --report` writes."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from fewdim._questions.analysis import AllLimits, Analysis
from fewdim._report import estimates
from fewdim._report.page import filled, load_matplotlib, write_page
from fewdim._report.words import figure
from fewdim._space.inputs import Input
from fewdim._space.space import Space, domain_of
from fewdim._text.wording import counted, listed


def write_analysis(
    path: Path,
    analyses: list[Analysis],
    limits: AllLimits | None,
    cases: Space | pd.DataFrame,
    source: str,
    cautions: Sequence[str],
) -> None:
    load_matplotlib()
    from fewdim._report.analysis_pictures import of_analysis

    page = filled(
        "analysis.html",
        subject=listed([found.output for found in analyses]),
        source=source,
        cautions=cautions,
        how_to_read=estimates.HOW_TO_READ,
        limits=limits and estimates.limits_table(limits),
        sections=[
            {
                "output": found.output,
                "text": " ".join(estimates.sentences(found)),
                "tiles": estimates.moments(found) + estimates.chances(found),
                "pictures": list(of_analysis(found)),
                "tables": list(estimates.tables(found)),
            }
            for found in analyses
        ],
        assumed=_assumed(cases),
        inputs=[(i.name, _law(i)) for i in domain_of(cases).inputs]
        if isinstance(cases, Space)
        else [],
    )
    write_page(path, page)


def _assumed(cases: Space | pd.DataFrame) -> str:
    if isinstance(cases, pd.DataFrame):
        return (
            f"Every figure above is for a table of {counted(len(cases), 'sample')}, and its range "
            "allows for their number."
        )
    domain, sentences = domain_of(cases), ["Every figure above assumes these distributions."]
    if domain.correlated:
        pairs = "; ".join(f"{a} and {b}, {r:g}" for (a, b), r in domain.correlation.items())
        sentences.append(f"These inputs are correlated: {pairs}.")
    if domain.constraints:
        rules = "; ".join(domain.constraints)
        sentences.append(f"Only the cases that meet these rules count: {rules}.")
    if len(sentences) == 1:
        sentences.append("The inputs are taken to be independent.")
    return " ".join(sentences)


def _law(item: Input) -> str:
    if item.kind in ("fixed", "choice"):
        return ("fixed at " if item.kind == "fixed" else "a choice among ") + listed(item.values)
    if item.kind in ("distribution", "discrete"):
        low, median, high = item.distribution.ppf([0.05, 0.5, 0.95])
        low, median, high = (figure(x, high - low) for x in (low, median, high))
        return f"median {median}, with 90% between {low} and {high}"
    if item.kind == "levels":
        if isinstance(item.values, tuple):
            return "the levels " + listed(item.values)
        return f"from {item.low:.12g} to {item.high:.12g} in steps of {item.step:.12g}"
    kind = {"uniform": "uniform", "log": "log-uniform", "integer": "whole numbers"}[item.kind]
    return f"{kind} from {item.low:.12g} to {item.high:.12g}"
