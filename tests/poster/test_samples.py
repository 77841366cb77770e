import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fewdim import Network
from fewdim._poster.samples import SETTINGS, draw_sample
from fewdim._poster.table import PUBLISHED, measure


@pytest.mark.parametrize(("rank", "n"), SETTINGS)
def test_samples_are_the_authors(data, rank, n):
    sample = draw_sample(rank, n)
    inputs = np.load(data / "poster" / "inputs.npz")
    teacher = np.load(data / "poster" / f"teacher_r{rank}.npz")
    assert_allclose(sample.basis, teacher["V"], atol=1e-13)
    for name in "Wab":
        assert_allclose(getattr(sample.teacher, name), teacher[name], atol=1e-11)
    for part, rows in [("train", n), ("test", None), ("ood", None)]:
        assert_array_equal(getattr(sample, f"X_{part}"), inputs[f"X_{part}"][:rows])
        assert_allclose(getattr(sample, f"y_{part}"), teacher[f"y_{part}"][:rows], rtol=2e-7)


@pytest.mark.parametrize(("rank", "n"), SETTINGS)
def test_authors_networks_give_the_published_values_to_three_digits(data, rank, n):
    network = Network(**np.load(data / "poster" / f"model_r{rank}_n{n}_L2.npz"))
    scores = measure(network, draw_sample(rank, n), 2).scores
    assert tuple(float(f"{value:.2e}") for value in scores) == PUBLISHED[rank, n, 2]


def test_teacher_scores_zero():
    sample = draw_sample(2, 64)
    assert_allclose(measure(sample.teacher, sample, None).scores, 0, atol=1e-10)


def test_network_that_lacks_a_direction_is_at_distance_one():
    sample = draw_sample(2, 64)
    assert measure(Network(sample.basis.T[:1], [0], [1], 0), sample, None).scores.distance == 1
