"""Names for the array types that pass between modules."""

from typing import Any

from numpy.typing import NDArray

Array = NDArray[Any]
Image = NDArray[Any]  # (height, width, 3), uint8, BGR
Size = tuple[int, int]  # width, height
