"""ATen's arguments as our attributes, for both exporters."""

from __future__ import annotations

_MODES = ("linear", "nearest", "cubic")
_PADDINGS = ("zeros", "border", "reflection")


def grid_sample(interpolation_mode: int, padding_mode: int, align_corners: bool) -> dict[str, str | int]:
    mode, padding = _MODES[interpolation_mode], _PADDINGS[padding_mode]
    return {"mode": mode, "padding_mode": padding, "align_corners": int(align_corners)}


def resize(align_corners: bool) -> dict[str, str | int]:
    return {"coordinate_transformation_mode": "align_corners" if align_corners else "half_pixel"}
