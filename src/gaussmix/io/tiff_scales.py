"""The steps in space and time that ImageJ and OME note in a TIFF file."""

import math
import re
import unicodedata
from typing import Any

import tifffile

_MICRONS = {"pm": 1e-6, "angstrom": 1e-4, "nm": 1e-3, "um": 1.0, "mm": 1e3, "cm": 1e4, "m": 1e6}
_MICRONS |= {"km": 1e9, "inch": 25_400.0}
_SECONDS = {"us": 1e-6, "ms": 1e-3, "s": 1.0, "min": 60.0, "h": 3600.0, "d": 86_400.0}
# People type ImageJ's units by hand. Each pattern, in turn, brings some spellings to one.
_SPELLINGS = {
    "μ|^micro(?=[ms])": "u",
    "^nano": "n",
    "^milli": "m",
    "^centi": "c",
    "met(er|re)s?$": "m",
    "^microns?$": "um",
    "^å$|^[aå]ngstr[oö]ms?$": "angstrom",
    "^in(ches)?$": "inch",
    "sec(ond)?s?$": "s",
    "^min(ute)?s?$": "min",
    "^h(ou)?rs?$": "h",
    "^days?$": "d",
    "^(pixels?)?$": "pixel",
}


def _unit(text: Any) -> str:
    """A unit's usual symbol. ImageJ escapes what is not ASCII, as Java does."""
    name = re.sub(r"\\u([0-9a-fA-F]{4})", lambda code: chr(int(code[1], 16)), str(text))
    name = unicodedata.normalize("NFKC", name).casefold()
    for pattern, symbol in _SPELLINGS.items():
        name = re.sub(pattern, symbol, name)
    return name


def _ome_sizes(file: tifffile.TiffFile) -> dict[str, Any]:
    image = tifffile.xml2dict(file.ome_metadata or "")["OME"]["Image"]
    return (image[0] if isinstance(image, list) else image)["Pixels"]


def spacing(file: tifffile.TiffFile) -> tuple[list[float], str | None]:
    """Steps along z, y and x, and their unit. Dots per inch are no measure of the subject."""
    across, down = file.pages.first.resolution
    notes = file.imagej_metadata or {}
    if file.is_ome:
        sizes, unit = _ome_sizes(file), "um"
        steps = [sizes.get(f"PhysicalSize{axis}", math.nan) for axis in "ZYX"]
        units = [_unit(sizes.get(f"PhysicalSize{axis}Unit", unit)) for axis in "ZYX"]
    elif {"unit", "spacing"} & set(notes) and across * down:
        unit = _unit(notes.get("unit", ""))
        steps = [notes.get("spacing", 1.0), 1 / down, 1 / across]
        units = [_unit(notes.get(name, unit)) for name in ("zunit", "yunit", "unit")]
        if notes.get("unit") == "um" and file.pages.first.resolutionunit == 3:
            units[1:] = "cm", "cm"  # ImageJ then takes the resolution to be per centimetre
    else:
        return [math.nan] * 3, None
    factors = [
        1.0 if own == unit else _MICRONS.get(own, math.nan) / _MICRONS.get(unit, math.nan)
        for own in units
    ]
    named = unit.isascii() and unit.isalpha() and unit != "pixel"
    # A stack that was taken from the top down has a negative step.
    lengths = [abs(step) * factor for step, factor in zip(steps, factors, strict=True)]
    return lengths, unit if named else None


def frame_rate(file: tifffile.TiffFile) -> float | None:
    """Frames a second, if the file says how far apart they were taken."""
    if file.is_ome:
        notes, names = _ome_sizes(file), ("TimeIncrement", "TimeIncrementUnit")
    else:
        notes, names = file.imagej_metadata or {}, ("finterval", "tunit")
    seconds = notes.get(names[0], 0) * _SECONDS.get(_unit(notes.get(names[1], "s")), 0)
    return 1 / seconds if 1e-9 < seconds < 1e7 else None
