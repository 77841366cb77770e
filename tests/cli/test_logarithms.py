"""`fewdim fit --log auto`."""

import numpy as np
import pandas as pd

from fewdim import load


def test_the_advice_leads_to_a_power_law_in_the_terminal_and_the_report(run, tmp_path):
    table, model, page = (tmp_path / name for name in ("t.csv", "model", "r.html"))
    frame = pd.DataFrame(10 ** np.random.default_rng(0).uniform(0, 2, (60, 2)), columns=["a", "b"])
    frame.assign(y=frame.a**0.76 * frame.b**0.49).to_csv(table, index=False)
    plain = run("fit", table, "--target", "y")
    assert "logarithms of 'y', 'a' and 'b'" in plain.err
    assert "Try --log auto" in plain.err
    assert "^" not in plain.out

    result = run("fit", table, "--target", "y", "--log", "auto", "-o", model, "--report", page)
    assert "Took the logarithms of 'y', 'a' and 'b'." in result.out
    assert "1:  a^0.76 * b^0.49\n" in result.out
    assert "--log" not in result.err
    assert "<code>a^0.76 * b^0.49</code>" in page.read_text(encoding="utf-8")
    assert load(model).log_features == load(model).log_target == "auto"


def test_classes_take_logarithms_of_inputs_alone(run, beams):
    result = run("fit", beams.table, "--target", "alloy", "--inputs", "paint", "--log", "auto")
    assert result.status == 0, result
    assert "Took no logarithm" in result.out
