"""Bringing 16-bit and floating-point pixels down to 8 bits without losing their contrast."""

import numpy as np

FULL_SCALES = (1, 255, 1023, 4095, 16383, 65535)
STRETCH_PERCENTILES = (0.1, 99.9)
LEAST_SPREAD = 0.25
_ROWS_AT_ONCE = 256


def to_eight_bits(values: np.ndarray) -> np.ndarray:
    """Scale by the smallest usual range that holds the values, such as 12 bits.

    Values that fit no such range, or use under a quarter of it, are stretched between their
    own percentiles instead, so that an offset or a hot pixel does not flatten the picture.
    """
    finite = values.astype(np.float32).ravel()
    if values.dtype.kind == "f":
        finite = finite[np.isfinite(finite)]
    if not finite.size:
        return np.zeros(values.shape, np.uint8)
    least, most = float(finite.min()), float(finite.max())
    low, high = map(float, np.percentile(finite, STRETCH_PERCENTILES, overwrite_input=True))
    del finite  # It is the largest thing held.
    if low == high:
        low, high = least, most
    scale = next((scale for scale in FULL_SCALES if least >= 0 and most <= scale), None)
    if scale and (low == high or high - low >= LEAST_SPREAD * scale):
        low, high = 0, scale
    return between(values, low, high)


def between(values: np.ndarray, black: float, white: float) -> np.ndarray:
    """Map `black` to 0 and `white` to 255. What is not a number becomes black."""
    grey = np.empty(values.shape, np.uint8)
    for top in range(0, len(values), _ROWS_AT_ONCE):
        rows = slice(top, top + _ROWS_AT_ONCE)
        unit = (values[rows].astype(np.float32) - black) / ((white - black) or 1)
        grey[rows] = np.rint(np.nan_to_num(unit).clip(0, 1) * 255)
    return grey
