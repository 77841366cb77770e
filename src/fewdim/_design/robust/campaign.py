"""A campaign whose runs are parts of designs, and whose answer is a design that no run need be."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, NamedTuple, Self

import numpy as np

from fewdim._design.campaign import Campaign, bounds_of
from fewdim._design.goal import Goal
from fewdim._design.policy import History, Repeat, Request
from fewdim._design.robust.optimum import verdict
from fewdim._design.robust.outputs import Outputs
from fewdim._design.robust.scatter import Scatter
from fewdim._design.robust.search import random_runs, robust_runs
from fewdim._math.arrays import Array
from fewdim._process_state import one_thread
from fewdim._space.domain import Domain
from fewdim._text.wording import quoted

USUAL_RELIABILITY = 0.99
# What the answer calls the share of good parts, and the ends of its range.
FIGURES = "reliability", "reliability_lower", "reliability_upper"


class Answer(NamedTuple):
    design: dict[str, Any]
    figures: dict[str, float]  #: the goal's mean under the goal's name, and the `FIGURES`
    on_bounds: dict[str, str]
    #: If the design is not vouched for, a sentence that says so.
    doubt: str


@dataclass(frozen=True)
class RobustCampaign(Campaign):
    """Its `domain` is that of the values that are simulated."""

    scatter: Scatter
    reliability: float

    def holding(self, values: Mapping[str, Any]) -> Self:
        if not values:
            return self
        scatter = self.scatter.holding(values)
        return replace(self, domain=scatter.simulated, scatter=scatter)

    def __post_init__(self) -> None:
        if not self.scatter.design.dimension:
            raise ValueError("Every input of the space is fixed, so there is nothing to choose.")

    def lowest(self, history: History) -> None:
        """A run that is within the limits may be only a lucky part, so none is the best."""

    def answer(self, history: History) -> Answer | None:
        """None while too few runs have succeeded."""
        request, design = self._request(history, 1), self.scatter.design
        with one_thread():
            if (outputs := Outputs.of(request, is_final=True)) is None:
                return None
            found = verdict(outputs, self.scatter, self.reliability, request.runs, self.seed)
        if not self.scatter.is_tried(request.runs.U[request.runs.done]):
            found = found._replace(lower=0.0, upper=1.0)  # the processes' range is their prior's
        mean = float(self.goal.costs(np.array([[found.cost]]))[0, 0])  # which undoes itself
        figures = {self.goal.outputs[0]: mean} | dict(zip(FIGURES, found[2:], strict=True))
        doubt = f"The runs vouch for no design with {percent(self.reliability)} good parts."
        return Answer(
            design.designs(found.u[None]).astype(object).to_dict("records")[0],
            figures,
            bounds_of(design, found.u),
            doubt * (found.lower < self.reliability),
        )

    def _policy(self, request: Request) -> Iterator[Array | Repeat]:
        return robust_runs(self.scatter, self.reliability, request)

    def _pool(self, count: int, rng: np.random.Generator) -> Array:
        draws = -(-count // int(min(count, self.scatter.design.size)))
        return np.vstack([random_runs(self.scatter, count, rng) for _ in range(draws)])


def campaign_of(
    design: Domain,
    goals: Mapping[Any, Any],
    limits: Any,
    budget: int | None,
    seed: int,
    parts: Domain | None = None,
    reliability: Any = None,
) -> Campaign:
    """From a user's arguments. It is a `RobustCampaign` if there is a space of `parts`."""
    names = [item.name for each in (design, parts) if each for item in each.inputs]
    goal = Goal.checked(goals, limits, names)
    if parts is None:
        if reliability is not None:
            raise ValueError("A reliability needs the scatter of the parts. Give that too.")
        return Campaign(design, goal, budget, seed)
    if goal.learns:
        raise ValueError(
            "Scatter needs an output to minimize or maximize. To learn one, put the inputs that "
            "scatter in the space."
        )
    if goal.trades_off:
        raise ValueError("A study with scatter takes one goal. Put limits on the other outputs.")
    reliability = USUAL_RELIABILITY if reliability is None else reliability
    if not isinstance(reliability, Real) or not 0 < float(reliability) < 1:
        raise ValueError(
            "The reliability is a share of the parts, above 0 and below 1, such as 0.99. It cannot "
            f"be {reliability!r}."
        )
    if taken := set(FIGURES).intersection([goal.outputs[0], *(i.name for i in design.inputs)]):
        raise ValueError(f"A study with scatter reports {quoted(min(taken))}. Rename that column.")
    scatter = Scatter(design, parts)
    return RobustCampaign(scatter.simulated, goal, budget, seed, scatter, float(reliability))


def percent(share: float) -> str:
    """With two digits of what it lacks of the whole, so that 99.96% is not shown as 100%."""
    places = 1 - int(np.floor(np.log10(max(100 * (1 - share), 1e-7))))
    return f"{round(100 * share, max(places, 1)):.10g}%"
