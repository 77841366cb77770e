"""A job's seed depends on its path, its stage and its fold, and not on the other paths."""

from dataclasses import replace

import numpy as np
import pytest

from fewdim import datasets
from fewdim._fit import workers
from fewdim._fit.config import EFFORTS, Options, Start
from fewdim._fit.fit import TrainingSet, fit_arrays
from fewdim._fit.search import HyperparameterSearch
from fewdim._solvers.losses import Squared

X, y = datasets.planted(5, 2, random_state=0).sample(50, noise=0.05, random_state=0)
CONFIG = EFFORTS["quick"]


def fit(options):
    data = TrainingSet(X, y, np.ones(len(X)))
    fit_arrays(data, Squared(), 3, options, standardize=True, n_jobs=None, device="cpu", seed=0)


@pytest.fixture
def searched(monkeypatch):
    """Fits with some settings changed, and gives each candidate's held-out outputs by its id."""
    run, found = HyperparameterSearch.run, []

    def watched(search):
        found.append(run(search))
        return found[-1]

    def outputs(**changes):
        fit(Options(config=replace(CONFIG, **changes)))
        return {candidate.id: candidate.F for candidate in found[-1]}

    monkeypatch.setattr(HyperparameterSearch, "run", watched)
    return outputs


def test_a_further_start_leaves_the_other_path_as_it_was(searched):
    alone, joined = searched(), searched(starts=(Start(2, 0, 0.2), *CONFIG.starts))
    shared = [key for key in alone if key.path.startswith("explore") and key.number < 2]
    assert len(shared) == 2
    assert len({key.path for key in joined if key.path.startswith("explore")}) == 2
    for key in shared:
        np.testing.assert_array_equal(joined[key], alone[key])


def test_removing_a_move_leaves_every_other_candidate_as_it_was(searched):
    both, one = searched(softnesses=(0.1, 8.0)), searched(softnesses=(8.0,))
    assert {key.path for key in both.keys() - one.keys()} == {"refine softness 0.1"}
    assert ("refine softness 8", 0) in one
    for key in one:
        np.testing.assert_array_equal(both[key], one[key])


@pytest.mark.parametrize("rank", [None, 2])
def test_no_two_jobs_share_a_seed(rank, monkeypatch):
    seeds, train = [], workers.train

    def watched(job):
        seeds.append(job.seed)
        return train(job)

    monkeypatch.setattr(workers, "train", watched)
    fit(Options(rank=rank, config=replace(EFFORTS["normal"], steps=2)))
    assert len(set(seeds)) == len(seeds) > 50
