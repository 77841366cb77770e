"""Whatever was released still works: names, signatures, attributes, flags and keys.

`surface.json` is the released surface. The present one may add to it, and nothing else. To pin a
new release, run this file with that release on the path. What the classes inherit from
scikit-learn or PyTorch is left out, since it differs between versions of those.
"""

import inspect
import io
import json
import re
from contextlib import chdir, redirect_stdout
from functools import cache, partial
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import pytest
import typer
from matplotlib import pyplot

import fewdim
from fewdim import datasets, plot, theory
from fewdim._cli.main import app, main

SNAPSHOT = Path(__file__).with_name("surface.json")


def parameters(function):
    """A signature as it is written, without types: ``["X", "y=None", "*", "groups=None"]``."""
    written, previous = [], None
    for p in inspect.signature(function).parameters.values():
        if previous == p.POSITIONAL_ONLY != p.kind:
            written.append("/")
        if p.kind == p.KEYWORD_ONLY and previous not in (p.KEYWORD_ONLY, p.VAR_POSITIONAL):
            written.append("*")
        stars = {p.VAR_POSITIONAL: "*", p.VAR_KEYWORD: "**"}.get(p.kind, "")
        default = "" if p.default is p.empty else f"={p.default!r}"
        written.append(stars + p.name + default)
        previous = p.kind
    return [*written, "/"] if previous == inspect.Parameter.POSITIONAL_ONLY else written


def own_methods(cls):
    """The public methods that fewdim's own classes define, and `__call__`."""
    return sorted(
        {
            name
            for base in cls.__mro__
            if base.__module__.startswith("fewdim")
            for name in vars(base)
            if re.fullmatch(r"(?!_|set_\w+_request)\w+|__call__", name)
            and inspect.isroutine(getattr(cls, name))
        }
    )


def attributes(instance):
    """An object's public data, whether it is a field, a property or set by a method."""
    inherited = {
        name
        for base in type(instance).__mro__
        if not base.__module__.startswith("fewdim")
        for name in [*dir(base), *vars(base).get("__annotations__", ())]
    }
    return [
        name
        for name in sorted(set(dir(instance)) - inherited)
        if not name.startswith("_") and is_data(instance, name)
    ]


def is_data(instance, name):
    try:
        return not inspect.isroutine(getattr(instance, name))
    except AttributeError:
        return False
    except ValueError:  # a property that needs more runs
        return True


def module_surface(name):
    module = import_module(name)
    surface = {f"{name} names": sorted(module.__all__)}
    for member in sorted(module.__all__):
        value = getattr(module, member)
        is_warning = inspect.isclass(value) and issubclass(value, Warning)  # it has no signature
        if callable(value) and not is_warning:
            surface[f"{name}.{member}()"] = parameters(value)
        for method in own_methods(value) if inspect.isclass(value) else ():
            written = parameters(getattr(value, method))
            surface[f"{name}.{member}.{method}()"] = [p for p in written if p != "self"]
    return surface


def extra_surface(extra):
    pytest.importorskip(extra)
    return module_surface(f"fewdim.{extra}")


@cache
def small_fits():
    """A table, and a regressor and a classifier that were fitted on it."""
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(30, 2)), columns=["a", "b"])
    y = X.a + X.b
    settings = {"rank": 1, "effort": "quick", "cv": 2, "random_state": 0}
    regressor = fewdim.MultiIndexRegressor(**settings).fit(X, y)
    return X, y, regressor, fewdim.MultiIndexClassifier(**settings).fit(X, y > 0)


def result_surface():
    X, y, regressor, classifier = small_fits()
    network, space = regressor.network_, fewdim.Space(dict.fromkeys(X, (-1.0, 1.0)))
    study = fewdim.Study(space, minimize="y", budget=4, random_state=0).run(lambda run: run["a"])
    measured = pd.DataFrame({"a": X.a[:4], "y": regressor.predict(X[:4].assign(b=0.2))})
    results = {
        "MultiIndexRegressor": regressor,
        "MultiIndexClassifier": classifier,
        "Network": network,
        "ActiveSubspace": regressor.subspace_,
        "Problem": datasets.borehole(),
        "bootstrap": fewdim.bootstrap(regressor, X, y, n_resamples=2, random_state=0),
        "suggest": fewdim.suggest(regressor, "min"),
        "representation_cost": fewdim.representation_cost(network, 3),
        "rank_inequality": theory.rank_inequality(network, 3),
        "Space": space,
        "Study": study,
        "sensitivity": fewdim.sensitivity(regressor, space, random_state=0),
        "propagate": fewdim.propagate(regressor, space, random_state=0),
        "calibrate": fewdim.calibrate(regressor, space, measured, noise=0.1, random_state=0),
        "ProgressDisplay": plot.ProgressDisplay.from_study(study),
    }
    given = {"X": X, "y": y, "space": space}
    for name in sorted(name for name in plot.__all__ if name.endswith("Display")):
        if (draw := getattr(getattr(plot, name), "from_estimator", None)) is None:
            continue  # it draws no model
        results[name] = draw(regressor, *(given[p] for p in parameters(draw) if p in given))
    pyplot.close("all")

    surface = {
        "best_params_ keys": sorted(regressor.best_params_),
        "Study.table columns": list(study.table),
        "summary columns": list(regressor.summary()),
        "sensitivity columns": list(results["sensitivity"].first),
        "propagate entries": list(results["propagate"].mean.keys()),
        "calibrate columns": list(results["calibrate"].summary),
    }
    for name, result in results.items():
        surface[f"{name} attributes"] = attributes(result)
        if isinstance(result, tuple):
            surface[f"{name} unpacks as"] = [", ".join(result._fields)]
    for name in ("bootstrap", "suggest", "representation_cost", "propagate", "calibrate"):
        for method in own_methods(type(results[name])):
            surface[f"{name}(...).{method}()"] = parameters(getattr(results[name], method))
    return surface


def command_surface():
    """Each command as a signature, whose positional parameters are its arguments."""
    surface = {}
    for name, command in typer.main.get_command(app).commands.items():
        arguments, flags, repeatable = [], [], []
        for p in command.params:
            default = "" if p.required else f"={getattr(p.default, 'value', p.default)!r}"
            if p.param_type_name == "argument":
                arguments.append((p.metavar or p.name).upper() + default)
            else:
                spellings = [*p.opts, *p.secondary_opts]
                flags += [flag + default for flag in spellings]
                repeatable += spellings if p.multiple else []
        surface[f"fewdim {name}()"] = [*arguments, "*", *flags]
        if repeatable:
            surface[f"fewdim {name} repeatable flags"] = repeatable
        # Versions of typer keep a flag's choices in different places, but all list them here.
        with redirect_stdout(io.StringIO()) as shown:
            assert main([name, "--help"]) == 0
        for flag, choices in re.findall(r"(--[\w-]+) [\[<{](\w+(?:\|\w+)+)", shown.getvalue()):
            surface[f"fewdim {name} {flag} choices"] = choices.split("|")
    return surface


def json_surface():
    X, y, *_ = small_fits()
    with TemporaryDirectory() as folder, chdir(folder):
        X.assign(y=y).to_csv("table.csv", index=False)
        Path("space.csv").write_text("input,lower,upper\na,-1,1\nb,-1,1\n", encoding="utf-8")
        fit = printed_json("fit table.csv --target y --effort quick --jobs 1 -o model")
        analysis = printed_json("analyze model --space space.csv --limit y<=1")
    return {
        "fewdim fit --json keys": list(fit),
        "fewdim analyze --json keys": list(analysis),
        "fewdim analyze --json keys of an output": list(analysis["outputs"][0]),
    }


def printed_json(command):
    with redirect_stdout(io.StringIO()) as printed:
        assert main([*command.split(), "--json"]) == 0
    return json.loads(printed.getvalue())


def onnx_surface():
    onnx = pytest.importorskip("onnx")
    surface = {}
    for name, model in zip(("regressor", "classifier"), small_fits()[2:], strict=True):
        with TemporaryDirectory() as folder:
            model.save(f"{folder}/model")
            assert main(["export", f"{folder}/model", "-o", f"{folder}/model.onnx"]) == 0
            exported = onnx.load(f"{folder}/model.onnx")
        # Callers must feed every input, and `session.run(None, ...)` is unpacked by position.
        for side in ("input", "output"):
            names = [value.name for value in getattr(exported.graph, side)]
            surface[f"{name} {side}s, in order"] = [", ".join(names)]
        surface[f"{name} metadata keys"] = [entry.key for entry in exported.metadata_props]
    return surface


PARTS = {
    "fewdim": partial(module_surface, "fewdim"),
    "plot": partial(module_surface, "fewdim.plot"),
    "datasets": partial(module_surface, "fewdim.datasets"),
    "theory": partial(module_surface, "fewdim.theory"),
    "torch": partial(extra_surface, "torch"),
    "optuna": partial(extra_surface, "optuna"),
    "results": result_surface,
    "commands": command_surface,
    "json": json_surface,
    "onnx": onnx_surface,
}


def parsed(signature):
    """The positional names in order, the names that a keyword can give, and all the defaults."""
    positional, keywords, defaults, starred = [], set(), {}, False
    for written in signature:
        name, equals, default = written.partition("=")
        if name == "/":
            keywords.clear()
        elif name.startswith("*"):
            starred = True
        else:
            positional += [] if starred else [name]
            keywords.add(name)
            defaults[name] = default if equals else None
    return positional, keywords, defaults


def signature_breaks(released, present):
    old_positional, old_keywords, old = parsed(released)
    positional, keywords, new = parsed(present)
    if positional[: len(old_positional)] != old_positional:
        yield f"the positional parameters were {old_positional}, and are {positional}"
    for name in sorted(old_keywords - keywords):
        yield f"{name} is no longer taken by name"
    for name in released:
        if name.startswith("*") and name != "*" and name not in present:
            yield f"{name} is gone"
    for name, default in new.items():
        if name not in old and default is None:
            yield f"{name} is new and has no default"
        elif old.get(name) not in (None, default):
            yield f"the default of {name} was {old[name]}, and is {default or 'gone'}"


def breaks(released, present):
    """Each way in which code written for the released surface would fail on the present one."""
    found = []
    for key, old in released.items():
        if key not in present:
            found.append(f"{key} is gone")
        elif key.endswith("()"):
            found += [f"{key}: {reason}" for reason in signature_breaks(old, present[key])]
        else:
            found += [f"{key}: {name} is gone" for name in old if name not in present[key]]
    return found


@pytest.mark.parametrize("part", PARTS)
def test_the_released_surface_is_kept(part):
    released = json.loads(SNAPSHOT.read_text(encoding="utf-8"))[part]
    assert released
    assert breaks(released, PARTS[part]()) == []


@pytest.mark.parametrize(
    ("function", "allowed"),
    [
        (lambda X, y, n=1, *, a=None, b="x": 0, True),
        (lambda X, y, n=1, new=0, *, a=None, b="x", newer=0, **more: 0, True),
        (lambda X, y, n=1, *, b="x", a=None: 0, True),
        (lambda X, y=None, n=1, a=None, b="x": 0, True),
        (lambda y, X, n=1, *, a=None, b="x": 0, False),
        (lambda X, Y, n=1, *, a=None, b="x": 0, False),
        (lambda X, y, new=0, n=1, *, a=None, b="x": 0, False),
        (lambda X, y, *, n=1, a=None, b="x": 0, False),
        (lambda X, /, y, n=1, *, a=None, b="x": 0, False),
        (lambda X, y, n=2, *, a=None, b="x": 0, False),
        (lambda X, y, n=1, *, a, b="x": 0, False),
        (lambda X, y, n=1, *, a=None: 0, False),
        (lambda X, y, n=1, *, a=None, c="x": 0, False),
        (lambda X, y, n=1, *, a=None, b="x", new: 0, False),
    ],
)
def test_a_signature_may_only_gain(function, allowed):
    released = {"f()": ["X", "y", "n=1", "*", "a=None", "b='x'"]}
    assert (breaks(released, {"f()": parameters(function)}) == []) == allowed


def test_names_may_be_added_but_not_removed():
    released = {"keys": ["a", "b"], "f()": ["**style"]}
    assert breaks(released, {"keys": ["c", "b", "a"], "f()": ["**style"], "g()": ["x"]}) == []
    assert breaks(released, {"keys": ["a", "c"]}) == ["keys: b is gone", "f() is gone"]
    assert breaks(released, released | {"f()": []}) == ["f(): **style is gone"]


def test_a_changed_flag_is_noticed():
    present = command_surface()
    released = {"fewdim fit()": [*present["fewdim fit()"], "--old=None"]}
    assert breaks(released, present) == ["fewdim fit(): --old is no longer taken by name"]
    released = {"fewdim fit()": ["TABLE", "*", "--target", "--seed=1"]}
    assert breaks(released, present) == ["fewdim fit(): the default of --seed was 1, and is 0"]


if __name__ == "__main__":
    text = json.dumps({part: surface() for part, surface in PARTS.items()}, indent=2)
    one_line_each = re.sub(
        r"\[\n.*?\n {4}\]", lambda m: json.dumps(json.loads(m[0])), text, flags=re.S
    )
    SNAPSHOT.write_text(one_line_each + "\n", encoding="utf-8")
