"""Print a pip constraints file that pins each dependency to the oldest version that we claim."""

import re
import sys
import tomllib
from pathlib import Path

PYPROJECT = Path(__file__).resolve().parents[1] / "pyproject.toml"
# The extras that users install and the tests cover. The Makefile chooses PyTorch's version.
EXTRAS = ("onnx", "parquet", "dask")


def pin(requirement: str) -> str:
    floor = re.fullmatch(r"([\w.-]+)(?:\[.*\])?>=([\d.]+)(?:,.*)?", requirement)
    if floor is None:
        sys.exit(
            f"{PYPROJECT.name}: write {requirement!r} as NAME>=VERSION, so that CI can test it"
        )
    return f"{floor[1]}=={floor[2]}"


def main() -> None:
    project = tomllib.loads(PYPROJECT.read_text(encoding="utf-8"))["project"]
    requirements = list(project["dependencies"])
    for extra in EXTRAS:
        requirements += project["optional-dependencies"][extra]
    print("\n".join(map(pin, requirements)))


if __name__ == "__main__":
    main()
