"""A Griffe extension for classes that put their docstring together when they are defined."""

import inspect
from typing import Any

import griffe


class AssembledDocstrings(griffe.Extension):
    """Griffe reads the source, which misses the parameters that the two estimators share."""

    def on_class(self, *, cls: griffe.Class, **_: Any) -> None:
        if "__doc__" in cls.members and cls.docstring is not None:
            cls.docstring.value = inspect.cleandoc(griffe.dynamic_import(cls.path).__doc__)
