"""Read a site file into assets that know where their files and their archive are."""

import os
import re
import tomllib
from dataclasses import dataclass, fields, is_dataclass
from datetime import datetime
from difflib import get_close_matches
from functools import cached_property
from pathlib import Path
from time import time_ns
from typing import Any, Generic, TypeVar, get_args
from zoneinfo import ZoneInfo, available_timezones

from pydantic import BaseModel, ValidationError

from twinwatch.jobs.errors import UsageError, usage
from twinwatch.jobs.kinds import KINDS, Kind
from twinwatch.jobs.site.settings import SiteFile
from twinwatch.storage.folder import Folder, folder
from twinwatch.storage.formats.reading import Reading
from twinwatch.storage.formats.times import to_utc

Settings = TypeVar("Settings", bound=Any, covariant=True)
SitePath = str | os.PathLike[str]


@dataclass(frozen=True)
class Asset(Generic[Settings]):
    """An asset's settings, with its paths made absolute."""

    name: str
    settings: Settings
    folder: Folder
    timezone: str
    not_recordings: tuple[str, ...]

    @property
    def kind(self) -> Kind:
        return KINDS[self.settings.kind]

    @cached_property
    def reading(self) -> Reading:
        given = {
            f.name: getattr(self.settings, f.name)
            for f in fields(Reading)
            if hasattr(self.settings, f.name)
        }
        return Reading(self.kind.content, timezone=self.timezone, **given)

    def utc(self, time: datetime) -> int:
        """A time of the site file, in nanoseconds."""
        return to_utc(time, self.reading)

    def past_events(self) -> list[int]:
        """The times of the events that have happened; one may be planned ahead."""
        return sorted(
            time for event in self.settings.events if (time := self.utc(event.time)) <= time_ns()
        )


@dataclass(frozen=True)
class Site:
    """A site file that has been read and checked."""

    path: Path
    file: SiteFile
    archive: Folder
    assets: dict[str, Asset[Any]]

    def asset(self, name: str | None, kind: str | None = None) -> Asset[Any]:
        """The asset of this name, or the only one of this kind."""
        names = [key for key, asset in self.assets.items() if kind in (None, asset.settings.kind)]
        if name in names or (name is None and len(names) == 1):
            return self.assets[name or names[0]]
        problem = (
            f"there is no {kind or 'such'} asset {name!r}"
            if name
            else "say which asset with --asset"
        )
        raise UsageError(
            f"{problem}; {self.path.name} has {', '.join(names) or f'no {kind} asset'}"
        )


def _keys(annotation: Any, path: tuple[Any, ...]) -> list[str]:
    """The keys that are valid at a place in the site file."""
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        inner: dict[str, Any] = {
            name: field.annotation for name, field in annotation.model_fields.items()
        }
    elif is_dataclass(annotation):
        inner = {field.name: field.type for field in fields(annotation)}
    else:
        return [key for part in get_args(annotation) for key in _keys(part, path)]
    if "kind" in inner and path and path[1:] and get_args(inner["kind"]) != (path[1],):
        return []
    rest = path[2:] if "kind" in inner else path
    step = next((n for n, key in enumerate(rest) if key in inner), None)
    return list(inner) if step is None else _keys(inner[rest[step]], rest[step + 1 :])


def _problem(error: Any) -> str:
    location = error["loc"]
    shown = [
        part
        for n, part in enumerate(location)
        if not (n == 2 and location[0] == "assets")
        and not re.fullmatch(
            r"(constrained-|function-|literal|dict\[|list\[).*|Period|str", str(part)
        )
    ]
    text, choices, given = error["msg"].removeprefix("Value error, "), [], error["input"]
    if error["type"] in ("extra_forbidden", "unexpected_keyword_argument"):
        text, choices, given = "unknown key", _keys(SiteFile, location[:-1]), location[-1]
    elif error["type"].startswith("union_tag"):
        text, choices = f"must be {' or '.join(map(repr, KINDS))}", list(KINDS)
        given = given.get("kind", "")
        shown.append("kind")
    elif error["type"] == "literal_error":
        choices = re.findall(r"'(.*?)'", error["ctx"]["expected"])
    nearest = get_close_matches(str(given).lower(), choices, 1, 0) if given else []
    return f"{'.'.join(map(str, shown))}: {text}" + "".join(
        f"; the nearest valid name is {name!r}" for name in nearest
    )


def _read(path: Path) -> SiteFile:
    try:
        return SiteFile.model_validate(tomllib.loads(path.read_text(encoding="utf-8-sig")))
    except FileNotFoundError:
        raise UsageError(f"there is no {path}; `twinwatch init SOURCE` writes one") from None
    except ValidationError as error:
        raise UsageError(
            "\n".join(f"{path.name}: {_problem(each)}" for each in error.errors())
        ) from None
    except (ValueError, OSError) as error:
        raise UsageError(f"{path.name}: {error}") from None


def _check_zone(name: str) -> None:
    try:
        ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        nearest = get_close_matches(name, sorted(available_timezones()), 1, 0)[0]
        raise ValueError(f"timezone: unknown zone; the nearest valid name is {nearest!r}") from None


def _absolute(location: str, start: Path) -> str:
    return location if "://" in location else os.path.abspath(start / os.path.expanduser(location))


def _asset(name: str, file: SiteFile, archive: Folder, start: Path) -> Asset[Any]:
    settings = file.assets[name]
    if not name or name.startswith(".") or name == "report.html" or len(name.encode()) > 80:
        raise ValueError(
            f"assets.{name}: a name has 1 to 80 bytes, and is not report.html or begun by a dot"
        )
    if settings.source and settings.simulation:
        raise ValueError(f"assets.{name}: give a source or a simulation, not both")
    given = {key: getattr(settings, key, None) for key in ("source", "labels")}
    paths = {key: _absolute(location, start) for key, location in given.items() if location}
    home = archive / re.sub(r"[/\\*?\[\]%\x00-\x1f]", lambda match: f"%{ord(match[0]):02X}", name)
    inside = f"{paths.get('source')}/".startswith(f"{archive.url}/")
    not_recordings = (home.url if inside else archive.url, paths.get("labels", home.url))
    return Asset(name, settings.model_copy(update=paths), home, file.timezone, not_recordings)


def load_site(site: SitePath | Site = "site.toml", *, base: SitePath | None = None) -> Site:
    """Read and check a site file.

    Parameters
    ----------
    site
        The file, or a folder that holds ``site.toml``.
    base
        Where relative paths start, if not at the file.

    Raises
    ------
    UsageError
        Naming each wrong key, its problem and the nearest valid name.
    """
    if isinstance(site, Site):
        return site
    path = Path(site, "site.toml").absolute() if Path(site).is_dir() else Path(site).absolute()
    file, start = _read(path), Path(base or path.parent)
    with usage(path.name):
        _check_zone(file.timezone)
        if "://" in file.archive and not re.match(r"s3://[^/@:]+(/|$)", file.archive):
            raise ValueError("archive: must be a folder or an s3:// URL, with no credentials in it")
        archive = folder(_absolute(file.archive, start))
        assets = {name: _asset(name, file, archive, start) for name in file.assets}
    return Site(path, file, archive, assets)
