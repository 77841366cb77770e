"""What a study has found so far, in words, and whether more runs look worthwhile."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from fewdim._design.campaign import COVERAGE, Best
from fewdim._design.optimiser.hypervolume import hypervolume, unbeaten
from fewdim._design.robust.campaign import FIGURES, RobustCampaign, percent
from fewdim._design.summary import progress_of
from fewdim._design.table.run_table import RunTable
from fewdim._math.arrays import Array
from fewdim._report import words
from fewdim._report.rows import ReportRows
from fewdim._report.words import figure
from fewdim._text.wording import counted, listed

# More runs look worthwhile if this share of the runs, the latest, has gained the second share.
LATEST, WORTHWHILE = 0.25, 0.01
# A typical result is the median of this many runs from the start, which no search has steered.
FIRST_RUNS = 10
# A front's hypervolume is measured from this share of its extent beyond its worst ends.
BEYOND = 0.1
# A model that was to be learnt needs no more runs once it has this held-out R².
LEARNT = 0.99
# A reliability is known well if its range allows at most this many times the estimated failures.
NARROW = 1.25
# Significant digits of a result.
DIGITS = 5


@dataclass(frozen=True)
class Design:
    """A run's position, or None for a design that is no run. A noisy goal has its mean's range."""

    at: int | None
    inputs: dict[str, Any]
    outputs: dict[str, float]
    ranges: dict[str, tuple[float, float]] = field(default_factory=dict)


@dataclass(frozen=True)
class Answer:
    """`designs` are the best one, the front, or if it is `in_doubt` the one that comes nearest."""

    headline: str
    sentences: Sequence[str] = ()
    advice: str = ""
    designs: Sequence[Design] = ()
    in_doubt: bool = False
    #: The inputs that every design has at the "lower" or the "upper" end of their ranges.
    bounds: dict[str, str] = field(default_factory=dict)
    #: With scatter, the share of good parts and its range.
    reliability: tuple[str, str] | None = None


def answer_of(table: RunTable, modelled: Sequence[ReportRows]) -> Answer:
    """`modelled` are the goals' model and then the limits', or none."""
    campaign, history = table.campaign, table.history
    if history.pending.all():
        return Answer("No run has finished yet")
    if not history.done.any():
        advice = "More runs will not help until the cause is mended. The reasons are below."
        return Answer("No run has succeeded", advice=advice, in_doubt=True)
    if isinstance(campaign, RobustCampaign):
        return _robust(table, campaign, modelled)
    if campaign.goal.learns:
        return _learnt(table, modelled)
    if not (front := campaign.front(history)):
        return _nearest(table)
    designs = [_design(table, goals) for goals in front]
    first, *others = (campaign.on_bounds(history, goals[0].at).items() for goals in front)
    bounds = dict(bound for bound in first if all(bound in each for each in others))
    sentences, is_noisy = [], bool(designs[0].ranges)
    goals = [output for _, output in campaign.goal.objectives]
    if campaign.goal.trades_off:
        headline = f"The trade-off between {listed(goals)} has {len(front):,} designs"
        if len(front) == 1:
            headline = f"One design is the best in {listed(goals)} at once"
        sentences.append(
            "No other run is as good as one of these in every goal, and better in one."
        )
    else:
        word = "greatest" if campaign.goal.objectives[0].sense == "maximize" else "least"
        value = result_texts(table)(goals[0], designs[0].outputs[goals[0]])
        headline = f"The {word} {goals[0]} found is {'about ' * is_noisy}{value}"
    if is_noisy:
        sentences.append(
            "The results seem noisy, so designs are judged by their estimated means, and not by "
            f"their luckiest runs. Each range holds the mean with a chance of {COVERAGE:.0%}."
        )
    return Answer(headline, sentences, _advice(table, is_noisy), designs, bounds=bounds)


def volumes(table: RunTable, counts: Sequence[int]) -> Array:
    """The hypervolume after each count of finished runs, as a share of that after all of them."""
    _, goals, allowed = progress_of(table)
    costs = table.campaign.goal.costs(goals)
    front = costs[allowed][unbeaten(costs[allowed])]
    extent = np.where(np.ptp(front, axis=0), np.ptp(front, axis=0), np.nanstd(costs, axis=0))
    scaled = (costs - front.max(axis=0)) / np.where(extent, extent, 1)
    reference = np.full(costs.shape[1], BEYOND)
    found = [hypervolume(scaled[:n][allowed[:n]], reference) for n in (*counts, len(costs))]
    return np.asarray(np.divide(found[:-1], found[-1]))


def as_simulated(table: RunTable, design: dict[str, Any]) -> pd.DataFrame:
    """One row of a run's inputs: the design or, with scatter, its nominal part."""
    frame, campaign = pd.DataFrame([design], dtype=object), table.campaign
    if not isinstance(campaign, RobustCampaign):
        return frame
    scatter = campaign.scatter
    U = scatter.placed(scatter.design.to_unit(frame)[0], scatter.nominal[None])
    return campaign.domain.from_unit(U).map(_without_round_off)


def _without_round_off(value: Any) -> Any:
    return float(f"{value:.10g}") if isinstance(value, float) else value


def result_texts(table: RunTable) -> Callable[[str, float], str]:
    """A function that gives an output's value with digits enough to tell the runs apart."""
    Y = table.history.Y[table.history.done]
    spreads = dict(zip(table.campaign.goal.outputs, Y.std(axis=0) if len(Y) else (), strict=False))
    return lambda name, y: "" if np.isnan(y) else figure(y, spreads.get(name), DIGITS)


def _design(table: RunTable, goals: list[Best]) -> Design:
    run, means, ranges = table.runs[goals[0].at], {}, {}
    for name, best in zip(table.campaign.goal.outputs, goals, strict=False):
        if best.estimate is not None and best.lower is not None and best.upper is not None:
            means[name], ranges[name] = best.estimate, (best.lower, best.upper)
    return Design(goals[0].at, run.inputs, run.outputs | means, ranges)


def _advice(table: RunTable, is_noisy: bool) -> str:
    campaign, finished = table.campaign, table.n_finished
    if campaign.has_converged(table.history):
        return "More runs are unlikely to find a better design: the search has converged."
    if is_noisy:
        return "More runs may help: they would narrow the ranges, and the search has not converged."
    _, goals, allowed = progress_of(table)
    earlier = finished - max(round(LATEST * finished), 1)
    if finished <= FIRST_RUNS:
        return "More runs look worthwhile: the search has only begun."
    latest = f"the last {counted(finished - earlier, 'run')}"
    if not allowed[:earlier].any():
        return f"More runs look worthwhile: only {latest} have come within the limits."
    if campaign.goal.trades_off:
        gain = 1 - float(volumes(table, [earlier])[0])
        change = f"added {gain:.1%} of the front's hypervolume"
    else:
        costs = campaign.goal.costs(goals)[:, 0]
        before, best = costs[:earlier][allowed[:earlier]].min(), costs[allowed].min()
        lead = abs(np.median(costs[np.isfinite(costs)][:FIRST_RUNS]) - best)
        gain = before - best and (before - best) / (min(lead, abs(best)) or before - best)
        change = f"improved {campaign.goal.outputs[0]} by {figure(before - best, digits=2)}"
    if gain > WORTHWHILE:
        return f"More runs look worthwhile: {latest} {change}."
    change = change if gain else "found nothing better"
    return f"More runs may gain little: {latest} {change}. But the search has not converged."


def _nearest(table: RunTable) -> Answer:
    """The run whose limited outputs, each over its own spread, lie least far outside."""
    campaign, history = table.campaign, table.history
    inside = history.done & history.placed & history.as_held
    inside[inside] = campaign.domain.nearly_allowed(history.U[inside])
    if not len(places := np.flatnonzero(inside)):
        advice = "More runs are needed: those that succeeded lie outside the space as it stands."
        return Answer("No run is within the space yet", advice=advice, in_doubt=True)
    Y, (lower, upper) = campaign.goal.limited(history.Y[places]), campaign.goal.ends
    excess = np.maximum(np.maximum(lower - Y, Y - upper), 0)
    spread = np.median(excess, axis=0) + excess.mean(axis=0)
    at = int(places[(excess / np.where(spread, spread, 1)).sum(axis=1).argmin()])
    return Answer(
        "No run is within the limits yet",
        advice="More runs are needed. If they come no nearer, loosen a limit or widen a range.",
        designs=[_design(table, [Best(at)])],
        in_doubt=True,
        bounds=campaign.on_bounds(history, at),
    )


def _robust(table: RunTable, campaign: RobustCampaign, modelled: Sequence[ReportRows]) -> Answer:
    if (found := campaign.answer(table.history)) is None:
        return Answer("Too few runs have succeeded to name a design", advice="More are needed.")
    goal = campaign.goal.outputs[0]
    estimate, lower, upper = (percent(found.figures[name]) for name in FIGURES)
    mean = found.figures[goal]
    sentences = [
        f"About {estimate} of this design's parts meet all the limits ({COVERAGE:.0%} range: "
        f"{lower} to {upper}), where {percent(campaign.reliability)} are required."
    ]
    outputs = {goal: mean}
    for rows in modelled[1:]:
        nominal = as_simulated(table, found.design)[rows.fitted.encoder.input_names]
        try:
            predicted = np.ravel(rows.model.predict(nominal)).tolist()
        except ValueError:  # no successful run had one of the design's choices
            break
        outputs |= zip(rows.fitted.encoder.target_names, predicted, strict=True)
        sentences.append("The margins are those that a model predicts for its nominal part.")
    if found.doubt:
        headline = found.doubt.removesuffix(".")
        advice = "More runs are needed. If the range stays low, loosen a limit or widen a range."
    else:
        headline = f"The best design has a mean {goal} of about {result_texts(table)(goal, mean)}"
        headline += f", and {estimate} good parts"
        advice = "More runs would narrow that range, and so may vouch for a better design."
        if 1 - found.figures[FIGURES[1]] <= NARROW * (1 - found.figures[FIGURES[0]]):
            advice = "More runs may gain little: that range is narrow already."
    designs = [Design(None, found.design, outputs)]
    good = estimate, f"{lower} to {upper}"
    return Answer(headline, sentences, advice, designs, bool(found.doubt), found.on_bounds, good)


def _learnt(table: RunTable, modelled: Sequence[ReportRows]) -> Answer:
    if not modelled:
        output, done = table.campaign.goal.outputs[0], int(table.history.done.sum())
        return Answer(f"The study has {counted(done, 'run')} from which to learn {output}")
    model, title = modelled[0].model, words.target_title(modelled[0].fitted.encoder.targets[0])
    if not model.rank_:
        advice = "More runs look worthwhile, unless the output is constant or all noise."
        return Answer(f"The runs do not explain {title} yet", advice=advice, in_doubt=True)
    advice = "More runs look worthwhile, unless what the model leaves unexplained is noise."
    if model.cv_score_ >= LEARNT:
        advice = "More runs are worthwhile only if you need a finer model than that."
    score = words.percent(model.cv_score_)
    return Answer(f"The model explains {score} of the variance of {title}", advice=advice)
