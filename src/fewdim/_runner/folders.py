"""A run's folder: what is put in it, how a command finds other files from it, and sending it."""

import os
import shutil
import stat
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

from fewdim._runner.template import Template
from fewdim._text.wording import quoted

# A folder's contents, for a machine that does not share its disk. Each relative path has its
# mode and its bytes, which are None for a folder.
Parcel = dict[str, tuple[int, bytes | None]]

# The files in a run's folder that keep its streams. No solver will have a use for these names.
STREAMS = "fewdim.stdout", "fewdim.stderr"
# Users edit such files while a study goes on, and no solver writes them.
# A folder with more entries than this holds data, and is no scratch folder.
MOST_ENTRIES = 1000
SCRIPTS = {".py", ".sh", ".m", ".r", ".jl", ".pl", ".js", ".tcl", ".ps1"}


@dataclass(frozen=True)
class Layout:
    """What each run's folder begins with. All paths but `results` are absolute."""

    templates: Mapping[Path, Template]
    copies: Sequence[Path]
    results: str | None  #: the file that the simulator writes, within the folder

    @classmethod
    def checked(
        cls,
        templates: Sequence[Path],
        copies: Sequence[Path],
        results: str | None,
        example: Mapping[str, Any],
        home: Path,
    ) -> "Layout":
        """`example` is one design, and `home` is the folder of the table of runs."""
        names = [_absolute(path).name for path in (*templates, *copies)]
        for path, name in zip((*templates, *copies), names, strict=True):
            path.stat()
            if names.count(name) > 1:
                raise ValueError(f"Two templates or copies are called {quoted(name)}. Rename one.")
            if home.resolve().is_relative_to(path.resolve()):
                raise ValueError(
                    f"{path} holds the table of runs, so it cannot go into each run's folder. "
                    "Name the files in it, or keep the table elsewhere."
                )
        if results is not None and not _is_within(Path(results)):
            raise ValueError(f"--results must name a file within a run's folder, not {results}.")
        if results is not None and os.path.normpath(results) in names:
            raise ValueError(
                f"The simulator must write {results} afresh, so it cannot be a template or a copy."
            )
        read = {_absolute(path): Template.read(path, example) for path in templates}
        return cls(read, list(map(_absolute, copies)), results)

    @property
    def names(self) -> list[str]:
        return [path.name for path in (*self.templates, *self.copies)]

    def fill(self, folder: Path, inputs: Mapping[str, Any], parcel: Parcel | None) -> None:
        """Make a run's folder. A `parcel` stands in for the copies."""
        folder.mkdir(parents=True, exist_ok=True)
        if parcel is not None:
            unpack(parcel, folder)
        else:
            for source, name in _walk({path.name: path for path in self.copies}):
                if source.is_dir():
                    (folder / name).mkdir()
                else:
                    shutil.copy2(source, folder / name)
                    (folder / name).chmod(source.stat().st_mode | stat.S_IWUSR)
        for template in self.templates.values():
            template.write(folder, inputs)
        if self.results is not None:  # a case folder may hold that of a trial by hand
            (folder / self.results).unlink(missing_ok=True)

    def parcel(self, words: Sequence[str], origin: Path) -> Parcel:
        """The copies, and the files under `origin` that the command names."""
        named = self._named(words, origin).items()
        within = {name: path for name, path in named if _is_within(Path(name))}
        return _pack(_walk({path.name: path for path in self.copies} | within))

    def lacking(self, parcel: Parcel, origin: Path) -> Parcel:
        """Without the named files that this machine has too: a script may need its neighbours."""
        own = set(self.names)
        return {
            n: f for n, f in parcel.items() if Path(n).parts[0] in own or not (origin / n).exists()
        }

    def shared(self, words: Sequence[str], origin: Path) -> list[str]:
        """The files that the command names, or whose folder it does. One may be a scratch file."""
        files = list(self._named(words, origin).values())
        for text in (_split(word, origin)[1] for word in words):
            if not self._is_own(text):
                files += filter(Path.is_file, _entries(text, origin) or ())
        return [str(p) for p in files if p.suffix.lower() not in SCRIPTS and not _is_program(p)]

    def _named(self, words: Sequence[str], origin: Path) -> dict[str, Path]:
        """The files that the command names from `origin`, of which a run has no copy."""
        return {
            os.path.normpath(text): origin / text
            for text in (_split(word, origin)[1] for word in words)
            if not os.path.isabs(text) and os.path.isfile(origin / text)
            if not self._is_own(text)
        }

    def renamed(self, words: Sequence[str], origin: Path) -> list[str]:
        """The words, with the path of a template or a copy as that of the run's own."""

        def own(flag: str, text: str, start: str = "") -> str:
            path = _absolute(origin / text)
            for source in (*self.templates, *self.copies):
                is_path = os.path.isfile(path) or not origin.is_relative_to(source)
                if is_path and path.is_relative_to(source) and not self._is_own(text):
                    return flag + os.path.join(start, path.relative_to(source.parent))
            return flag + text

        program, *arguments = words
        program = own("", program, os.curdir) if os.path.dirname(program) else program
        return [program, *(own(*_split(word, origin)) for word in arguments)]

    def relocated(self, words: Sequence[str], origin: Path, folder: Path) -> list[str]:
        """The words that mean in a run's folder what these mean at `origin`.

        A folder may be there to be written to, and so is that of a file that is yet to be. So each
        run gets its own, with links to what the original holds.
        """
        program, *arguments = words
        if os.path.dirname(program):
            program = os.path.join(folder, self._relocated(program, origin, folder))
        elif found := shutil.which(program):  # the search path may have a relative entry
            program = program if os.path.isabs(found) else os.path.abspath(found)
        parts = [_split(word, origin) for word in arguments]
        found_words = [flag + self._relocated(text, origin, folder) for flag, text in parts]
        for path in (Path(text) for _, text in parts if not os.path.exists(origin / text)):
            if _is_within(path.parent) and os.path.isdir(origin / path.parent):
                with suppress(OSError):  # the run has a file of that name
                    (folder / path.parent).mkdir(parents=True, exist_ok=True)
        return [program, *found_words]

    def _relocated(self, text: str, origin: Path, folder: Path) -> str:
        if self._is_own(text) or os.path.exists(folder / text) or not os.path.exists(origin / text):
            return text
        if (entries := _entries(text, origin)) is not None:
            (folder / text).mkdir(parents=True)
            with suppress(OSError):  # Windows lets few users make links
                for entry in entries:
                    (folder / text / entry.name).symlink_to(entry, entry.is_dir())
                return text
        if text.replace("-", "").replace("_", "").isalnum():
            # It may as well be a choice or a subcommand, so its text must stay as it is.
            with suppress(OSError):  # Windows lets few users make links
                (folder / text).symlink_to(origin / text, (origin / text).is_dir())
                return text
        return text if _is_number(text) else os.path.join(origin, text)

    def _is_own(self, text: str) -> bool:
        """Whether each run has its own file at this path, or is to write one there."""
        names = [*self.names, *Path(self.results or "").parts[:1]]
        return not os.path.isabs(text) and any(Path(text).parts[:1] == (name,) for name in names)


def pack(folder: Path) -> Parcel:
    """What a run has left in its folder, apart from links."""
    files = (path for path in sorted(folder.rglob("*")) if not path.is_symlink())
    return _pack((path, path.relative_to(folder).as_posix()) for path in files)


def unpack(parcel: Parcel, folder: Path) -> None:
    for name, (mode, content) in parcel.items():
        path = folder / name
        (path if content is None else path.parent).mkdir(parents=True, exist_ok=True)
        if content is not None:
            path.write_bytes(content)
            path.chmod(mode | stat.S_IWUSR)


def remove(folder: Path) -> None:
    """Remove a folder if it is there, even if a solver has made parts of it read-only."""
    shutil.rmtree(folder, ignore_errors=True)
    if folder.exists():
        for path in (folder, *folder.rglob("*")):
            if not path.is_symlink() and (path.is_dir() or os.name == "nt"):
                path.chmod(stat.S_IRWXU)
        shutil.rmtree(folder)


def _pack(files: Iterable[tuple[Path, str]]) -> Parcel:
    return {
        name: (stat.S_IMODE(path.stat().st_mode), path.read_bytes() if path.is_file() else None)
        for path, name in files
        if path.is_file() or path.is_dir()
    }


def _walk(sources: Mapping[str, Path]) -> Iterator[tuple[Path, str]]:
    """Each file and folder at or under these paths, with its new name. Links are followed."""
    for name, path in sources.items():
        yield path, name
        if path.is_dir():
            yield from _walk({f"{name}/{p.name}": p for p in path.iterdir() if p.exists()})


def _split(word: str, origin: Path) -> tuple[str, str]:
    """The start of a word such as --mesh=wing.msh or @arguments, and the rest: a possible path."""
    if os.path.exists(origin / word):
        return "", word
    at = 1 if word.startswith("@") else word.find("=") + 1
    return word[:at], word[at:]


def _absolute(path: Path) -> Path:
    return Path(os.path.abspath(path))


def _is_within(path: Path) -> bool:
    return bool(path.parts) and not path.anchor and ".." not in path.parts


def _entries(text: str, origin: Path) -> list[Path] | None:
    """What a folder under `origin` holds. None if it is no such folder, or holds very much."""
    with suppress(OSError):
        entries = list(islice((origin / text).iterdir(), MOST_ENTRIES + 1))
        return entries if _is_within(Path(text)) and len(entries) <= MOST_ENTRIES else None
    return None


def _is_program(path: Path) -> bool:
    return shutil.which(str(path)) is not None


def _is_number(text: str) -> bool:
    return text.removeprefix("-").replace(".", "", 1).isdecimal()
