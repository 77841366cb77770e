"""The page that `fewdim analyze --report` writes."""

from collections.abc import Sequence
from pathlib import Path

from fewdim._questions.analysis import Analysis
from fewdim._report import estimates
from fewdim._report.page import filled, load_matplotlib, write_page
from fewdim._report.words import figure
from fewdim._space.domain import Domain
from fewdim._space.inputs import Input
from fewdim._text.wording import listed


def write_analysis(
    path: Path, analyses: list[Analysis], domain: Domain, source: str, cautions: Sequence[str]
) -> None:
    load_matplotlib()
    from fewdim._report.analysis_pictures import of_analysis

    page = filled(
        "analysis.html",
        subject=listed([found.output for found in analyses]),
        source=source,
        cautions=cautions,
        how_to_read=estimates.HOW_TO_READ,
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
        inputs=[(item.name, _law(item)) for item in domain.inputs],
        constraints=domain.constraints,
    )
    write_page(path, page)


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
