"""`dre-cvx course`: the lessons, copied out of the package."""

from collections.abc import Iterator
from pathlib import Path
from typing import Literal

_INSTALLED = Path(__file__).parent / "lessons"
LESSONS = _INSTALLED if _INSTALLED.is_dir() else Path(__file__).parents[1] / "notebooks"  # or in a clone


def copy_course(directory: Path) -> Iterator[tuple[Path, Literal["written", "unchanged", "kept"]]]:
    """Write each file that `directory` lacks. Yield every file, and what became of it."""
    for source in sorted([*LESSONS.glob("*.ipynb"), *LESSONS.glob("checks/*.py")]):
        target, content = directory / source.relative_to(LESSONS), source.read_bytes()
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            with target.open("xb") as file:
                file.write(content)
        except FileExistsError:
            yield target, "unchanged" if target.is_file() and target.read_bytes() == content else "kept"
        else:
            yield target, "written"
