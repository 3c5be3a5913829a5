"""What the readers of every format give."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple


class Section(NamedTuple):
    address: int  # in the target; 0 for a section that is not loaded
    size: int  # an upper bound where only segments are known
    read: Callable[[int, int], bytes]  # from an offset in the section
