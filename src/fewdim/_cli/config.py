"""--config: a TOML file that gives a study's commands their arguments and options."""

import inspect
import os
import shlex
import tomllib
from pathlib import Path
from typing import Annotated, Any, get_args, get_type_hints

from typer import Option
from typer.core import TyperCommand

from fewdim._text.wording import quoted

Config = Annotated[
    Path | None,
    Option(
        metavar="FILE",
        help="A TOML file of these options, with runs and command. The command line overrides it.",
    ),
]

# A goal on the command line takes the place of the file's, whichever of these each is.
GOALS = "minimize", "maximize", "learn"
# Where the context notes the file's folder, if the simulator's command is the file's.
ORIGIN = "fewdim.origin"


class StudyCommand(TyperCommand):
    """One file serves all such commands, and each takes the keys that it has a use for."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        end = args.index("--") if "--" in args else len(args)
        given = self.make_parser(ctx).parse_args(args[:end])[0]
        if isinstance(path := given.get("config"), str):
            ctx.default_map = defaults = self._defaults(Path(path), ctx.parent.command)
            if any(given.get(goal) for goal in GOALS):
                for goal in GOALS:
                    defaults.pop(goal, None)
            if any(parameter.name == "command" for parameter in self.params):
                # Left to the parser, a command's first word could be taken for the table.
                has_runs, words = isinstance(given.get("runs"), str), args[end + 1 :]
                runs = [] if has_runs or "runs" not in defaults else [defaults["runs"]]
                has_words = words or (isinstance(early := given.get("command"), tuple) and early)
                if (has_runs or runs) and not has_words:
                    words, ctx.meta[ORIGIN] = defaults.get("command", []), Path(path).parent
                args = [*args[:end], "--", *runs, *words]
        return super().parse_args(ctx, args)

    def _defaults(self, path: Path, group: Any) -> dict[str, Any]:
        try:
            settings = tomllib.loads(path.read_bytes().decode("utf-8-sig"))
        except ValueError as error:
            raise ValueError(f"{path} is not TOML in UTF-8: {error}.") from None
        commands = [c for c in group.commands.values() if isinstance(c, StudyCommand)]
        known = {_key(p): None for command in commands for p in command.params}
        del known["config"]
        if unknown := [key for key in settings if key not in known]:
            from fewdim._text.names import Names

            error_text = Names(list(known), "A study", noun="setting").unknown(unknown)
            raise ValueError(f"{path}: {error_text}")
        types = get_type_hints(inspect.unwrap(self.callback))  # type: ignore[arg-type]
        return {
            (name := str(parameter.name)): _value(settings[key], parameter, types[name], path)
            for parameter in self.params
            if (key := _key(parameter)) in settings
        }


def origin_of(context: Any) -> Path:
    """The folder from which the paths in the simulator's command start."""
    return Path(os.path.abspath(context.meta.get(ORIGIN, os.curdir)))


def _key(parameter: Any) -> str:
    return str(max(parameter.opts, key=len).lstrip("-"))


def _holds_paths(kind: Any) -> bool:
    return kind is Path or any(map(_holds_paths, get_args(kind)))


def _value(value: Any, parameter: Any, kind: Any, path: Path) -> str | list[str]:
    """A setting as the words that the command line would have, so that it gets the same checks."""
    takes_many = parameter.multiple or parameter.nargs != 1
    if parameter.name == "command" and isinstance(value, str):
        value = shlex.split(value)
    elif "=" in (parameter.metavar or "") and isinstance(value, dict):
        value = [f"{name}={item}" for name, item in value.items()]
    values = value if takes_many and isinstance(value, list) else [value]
    if not all(isinstance(item, str | int | float) for item in values):
        form = "a value or a list of values" if takes_many else "a single value"
        raise ValueError(f"{path}: {quoted(_key(parameter))} must be {form}.")
    words = list(map(str, values))
    if _holds_paths(kind):
        words = [str(path.parent / Path(word).expanduser()) for word in words]
    return words if takes_many else words[0]
