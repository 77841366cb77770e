"""A model as an FMU of FMI 2.0, for co-simulation and model exchange.

It has no state and no time: its outputs follow its inputs at once. Every variable is a Real, and
their value references count along x and then y.
"""

import os
import shlex
import subprocess
import sys
import warnings
from hashlib import sha256
from importlib.resources import files
from io import BytesIO
from pathlib import Path
from shutil import which
from tempfile import TemporaryDirectory
from uuid import UUID
from xml.etree.ElementTree import Element, SubElement, indent, tostring
from zipfile import ZIP_DEFLATED, ZipFile

import numpy as np

from fewdim._export import c_source
from fewdim._export.arithmetic import Arithmetic
from fewdim._export.routine import credit, input_meaning, literals, routine, rules, start_values

SOURCE, HEADER = "fewdim_model.c", "fmi2Functions.h"

# By `sys.platform`: what FMI calls the system, and the suffix of its shared libraries.
_SYSTEMS = {"linux": ("linux", ".so"), "darwin": ("darwin", ".dylib"), "win32": ("win", ".dll")}

_DEFINITIONS = """
#ifndef FMI2_FUNCTION_PREFIX
#define FMI2_FUNCTION_PREFIX {name}_
#endif
#define MODEL_GUID "{guid}"

enum {{ N_INPUTS = {n_inputs}, N_OUTPUTS = {n_outputs} }};

static const double START[N_INPUTS] = {{
{start}
}};

"""


def emit(model: Arithmetic, stem: str) -> bytes:
    name, outputs = c_source.identifier(stem), routine(model).outputs
    function = c_source.source(model, "static void evaluate(const double *x, double *y)")
    guid = f"{{{UUID(bytes=sha256(function.encode()).digest()[:16])}}}"
    definitions = _DEFINITIONS.format(
        name=name,
        guid=guid,
        n_inputs=model.x.width,
        n_outputs=len(outputs),
        start=literals(np.array(start_values(model))),
    )
    source = (function + definitions).encode() + _packaged("fmu_interface.c")
    with ZipFile(whole := BytesIO(), "w", ZIP_DEFLATED) as archive:
        archive.writestr(f"sources/{SOURCE}", source)  # first, where a later export looks for it
        archive.writestr("modelDescription.xml", _description(model, outputs, name, guid))
        try:
            archive.writestr(*_binary(source, name))
        except OSError as reason:
            warnings.warn(
                f"The FMU holds its C source but no binary, because {reason}. A tool must compile "
                "it before it can run, as `fmpy compile` does.",
                stacklevel=3,
            )
    return whole.getvalue()


def _description(model: Arithmetic, outputs: list[str], name: str, guid: str) -> bytes:
    root = Element(
        "fmiModelDescription",
        fmiVersion="2.0",
        modelName=name,
        guid=guid,
        description=" ".join([credit(), *rules(model)]),
        generationTool="fewdim",
        numberOfEventIndicators="0",
    )
    common = {"modelIdentifier": name, "canNotUseMemoryManagementFunctions": "true"}
    for interface in (
        SubElement(root, "ModelExchange", common, completedIntegratorStepNotNeeded="true"),
        SubElement(root, "CoSimulation", common, canHandleVariableCommunicationStepSize="true"),
    ):
        SubElement(SubElement(interface, "SourceFiles"), "File", name=SOURCE)

    variables, names = SubElement(root, "ModelVariables"), _variable_names(model.inputs + outputs)

    def add(causality: str, variability: str, description: str, **numbers: float) -> None:
        variable = SubElement(
            variables,
            "ScalarVariable",
            name=names[len(variables)],
            valueReference=str(len(variables)),
            description=description,
            causality=causality,
            variability=variability,
        )
        SubElement(variable, "Real", {key: repr(number) for key, number in numbers.items()})

    for column, start in zip(model.inputs, start_values(model), strict=True):
        labels = model.categories.get(column, [])
        low, high = (0, len(labels) - 1) if labels else model.ranges[column]
        text = f"{column!r}: {input_meaning(model, column)}{_numbered(labels)}"
        add("input", "discrete" if labels else "continuous", text, min=low, max=high, start=start)
    for at, column in enumerate(outputs):
        add("output", "continuous", f"{column!r}{_numbered([] if at else model.class_labels)}")

    structure = SubElement(root, "ModelStructure")
    for unknowns in SubElement(structure, "Outputs"), SubElement(structure, "InitialUnknowns"):
        for at in range(model.x.width, len(names)):  # with no dependencies listed, it has them all
            SubElement(unknowns, "Unknown", index=str(at + 1))
    indent(root)
    return bytes(tostring(root, "UTF-8", xml_declaration=True))


def _variable_names(columns: list[str]) -> list[str]:
    """Names that are printable and distinct, as FMI requires. Tools keep "time" for their own."""
    names = {"time": None}
    for column in columns:
        name = column if column and column.isprintable() else repr(column)
        while name in names:
            name += "_"
        names[name] = None
    return [*names][1:]


def _numbered(labels: list[str]) -> str:
    return "".join(f", {at} = {text!r}" for at, text in enumerate(labels))


def _binary(source: bytes, name: str) -> tuple[str, bytes]:
    """The place and content of this platform's library. An OSError says why there is none."""
    if sys.platform not in _SYSTEMS:
        raise OSError(f"FMI 2.0 has no place for one built on {sys.platform}")
    system, suffix = _SYSTEMS[sys.platform]
    compiler = shlex.split(os.environ.get("CC", "")) or ["cc" if which("cc") else "gcc"]
    if not which(compiler[0]):
        raise OSError(f"the C compiler {compiler[0]} was not found")
    with TemporaryDirectory() as temporary:
        folder, library = Path(temporary), f"{name}{suffix}"
        (folder / SOURCE).write_bytes(source)
        (folder / HEADER).write_bytes(_packaged(HEADER))
        options = ["-std=c99", "-O2", "-shared", "-fPIC", "-o", library, SOURCE, "-lm"]
        run = subprocess.run(
            compiler + options, cwd=folder, capture_output=True, text=True, errors="replace"
        )
        if run.returncode:
            first_line = run.stderr.partition("\n")[0] or f"status {run.returncode}"
            raise OSError(f"{compiler[0]} failed ({first_line})")
        bits = 64 if sys.maxsize > 2**32 else 32
        return f"binaries/{system}{bits}/{library}", (folder / library).read_bytes()


def _packaged(name: str) -> bytes:
    return files("fewdim._export").joinpath(name).read_bytes()
