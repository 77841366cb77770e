"""A study's page: its answer, its models, and its tables as text."""

import warnings
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np

from fewdim._design.robust.campaign import RobustCampaign, percent
from fewdim._design.summary import model_of, training_rows
from fewdim._design.table.run_table import RunTable
from fewdim._estimators.base import of_table
from fewdim._process_state import restored_filters
from fewdim._report import tables
from fewdim._report.page import filled, load_matplotlib, number, write_page
from fewdim._report.rows import ReportRows
from fewdim._report.study import failures
from fewdim._report.study.answer import Answer, Design, answer_of, as_simulated, result_texts
from fewdim._report.what_if import Control, WhatIf
from fewdim._report.words import cheap_runs, figure, limit_text
from fewdim._space.domain import Domain
from fewdim._space.inputs import Input
from fewdim._text.wording import counted, listed

# Significant digits of an input, which the reader may want to run again.
INPUT_DIGITS = 10
# Past this many cells, a table leaves out its last inputs. A cell takes about 15 bytes.
MOST_CELLS = 50_000
# A larger page is hard to send, so its sliders go without the second model.
MOST_BYTES = 4_900_000


def write_study(path: Path, table: RunTable, source: str = "", with_models: bool = True) -> None:
    """Fitting the models takes most of the time. `source` is the name of the table's file."""
    load_matplotlib()
    from fewdim._report import pictures as model_pictures
    from fewdim._report.study import pictures

    campaign, history, goal = table.campaign, table.history, table.campaign.goal
    modelled, lack = (
        _modelled(table) if with_models else ([], "The models come later in the study.")
    )
    answer, regions = answer_of(table, modelled), failures.regions(table)
    found = [rows for rows in modelled if rows.model.rank_]
    part = _what_if(table, modelled, answer) if found else None
    designed = campaign.scatter.design if isinstance(campaign, RobustCampaign) else campaign.domain
    is_front = goal.trades_off and not answer.in_doubt and bool(answer.designs)
    front, places = pictures.of_front(table, answer.designs) if is_front else (None, np.zeros(0))
    inputs = [item.name for item in campaign.domain.inputs]
    shown = inputs[: MOST_CELLS // max(len(history), 1)]
    page = partial(
        filled,
        "study/study.html",
        is_scripted=True,
        source=source,
        size=_size(table),
        aim=_aim(table),
        answer=answer,
        goals=[output for _, output in goal.objectives],
        outputs=goal.outputs,
        limits={name: limit_text(*ends) for name, ends in goal.limits.items()},
        allowed={item.name: _allowed(item) for item in designed.inputs},
        designs=[_cells(table, design) for design in answer.designs],
        chosen=len(answer.designs) // 2,
        front=front,
        places=places.tolist(),
        points=[_point(part, design) for design in answer.designs] if is_front else [],
        progress=list(pictures.of_progress(table)),
        lack=lack,
        cheap=_cheap_runs(table, modelled),
        modelled=modelled,
        scores=[row for rows in modelled for row in tables.outputs(rows)],
        shares=[
            replace(model_pictures.of_shares(rows), title=f"What matters for {_subject(rows)}")
            for rows in found
        ],
        reasons=failures.reasons(table),
        where=failures.where(table, regions),
        failures=list(pictures.of_failures(table, regions)),
        inputs=shown,
        unshown=len(inputs) - len(shown),
        runs=list(_runs(table, answer, shown)),
    )
    notes = ["These are estimates, so they may differ from what a run gave."]
    notes += ["The sliders do not keep to the space's rules."] * bool(designed.constraints)
    content = page(part=part, part_notes=notes)
    if part and part.models[1:] and len(content) > MOST_BYTES:
        notes.append("The model of the limited outputs is left out here, as it is too large.")
        content = page(part=replace(part, models=part.models[:1]), part_notes=notes)
    write_page(path, content)


def _modelled(table: RunTable) -> tuple[list[ReportRows], str]:
    """`Study.model` and a model of the other limited outputs, or else why there are none."""
    goal, found = table.campaign.goal, []
    count = len(goal.objectives)
    with restored_filters:
        warnings.simplefilter("ignore")  # a search's runs crowd and drift on purpose
        for names in filter(None, (goal.outputs[:count], goal.outputs[count:])):
            try:
                (X, y), model = training_rows(table, names), model_of(table, names)
            except ValueError as error:
                return [], str(error)
            found.append(ReportRows(of_table(model, names), X, y.to_numpy(float), source=""))
    return found, ""


def _cheap_runs(table: RunTable, modelled: Sequence[ReportRows]) -> list[str]:
    if (cheap := table.campaign.cheap) is None:
        return []
    runs = counted(len(cheap.inputs), "cheap run")
    helped = [sentence for rows in modelled[:1] for sentence in cheap_runs(rows.model)]
    return [f"The search also learns from {runs}, none of which is on this page.", *helped]


def _subject(rows: ReportRows) -> str:
    return listed(rows.fitted.encoder.target_names)


def _what_if(table: RunTable, modelled: Sequence[ReportRows], answer: Answer) -> WhatIf:
    design, limits = None, table.campaign.goal.limits
    if answer.designs:
        design = as_simulated(table, answer.designs[len(answer.designs) // 2].inputs).iloc[0]
    part = WhatIf.of(modelled, None if design is None else dict(design), limits)
    pairs = zip(part.controls, (part.start[c.at] for c in part.controls), strict=True)
    return replace(part, controls=[_over(table.campaign.domain, *pair) for pair in pairs])


def _over(domain: Domain, control: Control, start: float) -> Control:
    """Over what the space allows of a number, where that has ends."""
    item = next(item for item in domain.inputs if item.name == control.name)
    if item.kind == "levels" and isinstance(item.values, tuple) and start in item.values:
        return replace(control, options=tuple((value, str(value)) for value in item.values))
    if item.kind in ("uniform", "log", "integer", "levels"):
        return replace(control, low=item.low, high=item.high, log=item.is_log, step=item.step)
    return control


def _point(part: WhatIf | None, design: Design) -> str:
    return ",".join(map(number, (part and part.point(design.inputs)) or ()))


def _size(table: RunTable) -> str:
    history, budget = table.history, table.campaign.budget
    kinds = {"done": history.done, "failed": history.failed, "pending": history.pending}
    parts = listed([f"{runs.sum():,} {kind}" for kind, runs in kinds.items() if runs.any()])
    size = counted(len(history), "run") + (f": {parts}" if parts else "")
    return f"{size} · a budget of {budget:,}" if budget else size


def _aim(table: RunTable) -> str:
    campaign, goal = table.campaign, table.campaign.goal
    is_robust = isinstance(campaign, RobustCampaign)
    senses = groupby(goal.objectives, key=lambda objective: objective.sense)
    aim = " and to ".join(
        f"{sense} {'the mean ' * is_robust}{listed([name for _, name in alike])}"
        for sense, alike in senses
    )
    limits = [f"{name} {limit_text(*ends)}" for name, ends in goal.limits.items()]
    if limits:
        aim += f", with {listed(limits, most=len(limits))}"
    if limits and isinstance(campaign, RobustCampaign):
        aim += f" in {percent(campaign.reliability)} of the parts"
    return f"The aim is to {aim}."


def _allowed(item: Input) -> str:
    if item.kind == "fixed":
        return "fixed"
    if item.kind in ("choice", "levels") and isinstance(item.values, tuple):
        return listed(item.values)
    return limit_text(item.low, item.high).removeprefix("from ")


def _text(value: Any) -> str:
    return figure(value, digits=INPUT_DIGITS) if isinstance(value, float) else str(value)


def _cells(table: RunTable, design: Design) -> dict[str, Any]:
    """A design's texts. An output that is not known has none."""
    goal, text = table.campaign.goal, result_texts(table)
    values = {name: design.outputs.get(name, np.nan) for name in goal.outputs}
    margins = {name: _margin(values[name], *ends) for name, ends in goal.limits.items()}
    return {
        "run": None if design.at is None else design.at + 1,
        "outputs": {name: text(name, value) for name, value in values.items()},
        "ranges": {
            name: f"{text(name, lower)} to {text(name, upper)}"
            for name, (lower, upper) in design.ranges.items()
        },
        "margins": margins,
        "inputs": {name: _text(value) for name, value in design.inputs.items()},
    }


def _margin(value: float, lower: float, upper: float) -> str:
    """How far a value is inside its nearer limit, and what share of that limit this is."""
    margin, limit = min((value - lower, lower), (upper - value, upper))
    if not np.isfinite(margin):
        return ""
    share = f" ({figure(100 * abs(margin / limit), digits=2)}%)" if limit and margin else ""
    return f"{'misses by ' * (margin < 0)}{figure(abs(margin), digits=3)}{share}"


def _runs(table: RunTable, answer: Answer, inputs: list[str]) -> Iterator[dict[str, Any]]:
    campaign, history, text = table.campaign, table.history, result_texts(table)
    eligible, within = campaign.eligible(history), campaign.goal.within_limits(history.Y)
    leaders = set() if answer.in_doubt else {design.at for design in answer.designs}
    for at, run in enumerate(table.runs):
        status: str = run.status
        if at in leaders:
            status = "front" if campaign.goal.trades_off else "best"
        elif status == "done" and not eligible[at]:
            status = "outside the space" if within[at] else "outside the limits"
        cells = [text(*pair) for pair in run.outputs.items()]
        cells += [_text(run.inputs[name]) for name in inputs]
        yield {"status": status, "cells": cells, "reason": failures.reason_of(run)}
