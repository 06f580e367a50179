"""A figure that the binary drew."""

from collections.abc import Sequence

from kernscope._binary import call_and_warn
from kernscope._files import PathLike


class Figure:
    """Shows itself in a notebook. `svg` is its text."""

    def __init__(self, options: Sequence[str], operands: Sequence[str]) -> None:
        self._options, self._operands = options, operands
        self.svg = self._draw("-")

    def _draw(self, path: PathLike) -> str:
        return call_and_warn(["plot", *self._options, "-o", path, "--", *self._operands])

    def save(self, path: PathLike) -> None:
        """Writes SVG, PDF or PNG, by the path's ending, and the figure's data as CSV beside it."""
        self._draw(path)

    def _repr_svg_(self) -> str:
        return self.svg
