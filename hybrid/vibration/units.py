"""The units of vibration from which a velocity can be worked out."""

# Each unit's size in mm/s² or mm/s, and how often it must be integrated to give a velocity
UNITS = {
    "g": (9806.65, 1),
    "mg": (9.80665, 1),
    "m/s2": (1000.0, 1),
    "mm/s2": (1.0, 1),
    "in/s2": (25.4, 1),
    "m/s": (1000.0, 0),
    "mm/s": (1.0, 0),
    "in/s": (25.4, 0),
}
_SPELLINGS = {"gs": "g", "g's": "g", "ips": "in/s", "ms-2": "m/s2", "m/s/s": "m/s2", "mps2": "m/s2"}


def known_unit(text: str) -> str | None:
    """The key of `UNITS` that this spells, if any."""
    plain = text.lower().translate(str.maketrans("²⁻", "2-", " ^*·")).replace("sec", "s")
    plain = _SPELLINGS.get(plain, plain)
    return plain if plain in UNITS else None
