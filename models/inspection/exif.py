"""When and where a photo was taken, as its camera noted."""

import io
import struct
from contextlib import suppress
from datetime import datetime
from typing import Any

from PIL import ExifTags, Image

from insulab.models.inspection.findings import Origin

_GPS, _TAG = ExifTags.GPS, ExifTags.Base
_NONSENSE = (
    ArithmeticError,
    LookupError,
    OSError,
    SyntaxError,
    TypeError,
    ValueError,
    struct.error,
)


def origin_of(name: str, content: bytes) -> Origin:
    """What is missing or makes no sense is left empty."""
    origin = Origin(name)
    with suppress(*_NONSENSE):
        exif = Image.open(io.BytesIO(content)).getexif()
        with suppress(*_NONSENSE):
            origin = origin._replace(time=_time(exif.get_ifd(ExifTags.IFD.Exif)))
        gps = exif.get_ifd(ExifTags.IFD.GPSInfo)
        north = _degrees(gps[_GPS.GPSLatitude]) * {"N": 1, "S": -1}[gps[_GPS.GPSLatitudeRef][0]]
        east = _degrees(gps[_GPS.GPSLongitude]) * {"E": 1, "W": -1}[gps[_GPS.GPSLongitudeRef][0]]
        if is_a_place(north, east):
            origin = origin._replace(latitude=round(north, 7), longitude=round(east, 7))
            below = gps.get(_GPS.GPSAltitudeRef) in (1, b"\x01")
            if abs(metres := float(gps[_GPS.GPSAltitude])) < 1e5:
                origin = origin._replace(altitude=round(-metres if below else metres, 2))
    return origin


def is_a_place(latitude: float, longitude: float) -> bool:
    """A receiver without a fix gives zeros."""
    return abs(latitude) <= 90 and abs(longitude) <= 180 and (latitude, longitude) != (0, 0)


def _degrees(parts: Any) -> float:
    degrees, minutes, seconds = map(float, parts)
    return degrees + minutes / 60 + seconds / 3600


def _time(tags: dict[int, Any]) -> str:
    taken = str(tags[_TAG.DateTimeOriginal]).strip("\0 ")
    zone = str(tags.get(_TAG.OffsetTimeOriginal, "")).strip("\0 :")
    return datetime.strptime(taken + zone, "%Y:%m:%d %H:%M:%S" + "%z" * bool(zone)).isoformat()
