"""Execute the notebooks again and store their outputs.

    python notebooks/refresh.py            # all of them
    python notebooks/refresh.py 03 08      # those whose names start so

Each exercise's check has to pass the folded solution, and to say what is wrong with the starter, a near miss and
a wrong type. A notebook that fails is left as it was. What is stored depends on the code alone: no timestamps, no
widget state, no progress bars, no local paths.
"""

from __future__ import annotations

import argparse
import base64
import io
import json
import os
import re
import sys
import time
from itertools import count
from pathlib import Path

import nbformat
from nbclient import NotebookClient
from nbclient.exceptions import CellExecutionError
from nbformat.v4 import new_code_cell
from PIL import Image

FOLDER = Path(__file__).resolve().parent
WIDGET = "application/vnd.jupyter.widget-view+json"
LOCAL_PATH = re.compile(r"(?<![\w.])/(?:home|Users|root|tmp|var|usr|opt|work)/|\b[A-Z]:\\\w+\\|site-packages")
SOLUTION = re.compile(r"<summary>Solution</summary>.*?```python\n(.*?)```", re.DOTALL)
PNG = re.compile(r"iVBORw0KGgo[\w+/=]+")  # in base 64, as an output or inside its HTML
WATCH = f"import sys; sys.path.append({str(FOLDER)!r}); import trials; trials.watch_figures()"
METADATA = {
    "kernelspec": {"display_name": "Python 3", "language": "python", "name": "python3"},
    "language_info": {"name": "python"},
}


def with_trials(cells: list[nbformat.NotebookNode]) -> list[nbformat.NotebookNode]:
    """The cells, and a hidden trial for each exercise. A starter ends in its check, and its hint and solution follow.

    The solutions run last, so that a lesson cannot come to depend on one.
    """
    marked, solved = [], []
    for k, cell in enumerate(cells):
        marked.append(cell)
        if "exercise" in cell.metadata.get("tags", ()):
            call, solution = cell.source.splitlines()[-1], SOLUTION.search(cells[k + 2].source)[1]
            marked.append(_trial(call.replace("check(", "trials.starter(")))
            solved.append(_trial(solution + call.replace("check(", "trials.solution(")))
    return [_trial(WATCH), *marked, *solved]


def _trial(code: str) -> nbformat.NotebookNode:
    return new_code_cell(code, metadata={"trial": True})


def executed(path: Path) -> nbformat.NotebookNode:
    """Run a notebook in a fresh kernel and return it, tidied. The file is not written to."""
    notebook = nbformat.read(path, as_version=4)
    notebook.cells = with_trials(notebook.cells)
    client = NotebookClient(
        notebook,
        kernel_name="python3",
        timeout=600,
        record_timing=False,
        store_widget_state=False,
        coalesce_streams=True,
        resources={"metadata": {"path": str(path.parent)}},
    )
    # Without MPLBACKEND the kernel draws inline, whatever the caller has set for its own plots.
    inherited = {name: value for name, value in os.environ.items() if name != "MPLBACKEND"}
    client.execute(env=inherited | {"TQDM_DISABLE": "1"})

    notebook.metadata, notebook.nbformat_minor = nbformat.from_dict(METADATA), 5
    notebook.cells, counts = [cell for cell in notebook.cells if "trial" not in cell.metadata], count(1)
    for number, cell in enumerate(notebook.cells):
        cell.id = f"cell-{number}"
        cell.metadata = {name: cell.metadata[name] for name in ["tags"] if name in cell.metadata}
        if cell.cell_type == "code":
            cell.outputs = [output for output in cell.outputs if WIDGET not in output.get("data", {})]
            cell.execution_count = next(counts)
            for output in cell.outputs:
                if "execution_count" in output:
                    output.execution_count = cell.execution_count
    return notebook


def compact(notebook: nbformat.NotebookNode) -> nbformat.NotebookNode:
    """Each picture in 256 colours, which takes less than half the room."""

    def smaller(found: re.Match[str]) -> str:
        picture, file = Image.open(io.BytesIO(base64.b64decode(found[0]))), io.BytesIO()
        picture.convert("RGB").quantize(method=Image.Quantize.MAXCOVERAGE, kmeans=1).save(
            file, "png", optimize=True
        )
        return base64.b64encode(file.getvalue()).decode()

    return nbformat.from_dict(json.loads(PNG.sub(smaller, json.dumps(notebook))))


def faults(notebook: nbformat.NotebookNode) -> list[str]:
    """Whatever makes an executed notebook unfit to commit."""
    found = []
    for number, cell in enumerate(notebook.cells):
        texts = [cell.source]
        if cell.cell_type == "code" and cell.source.strip() and cell.execution_count is None:
            found.append(f"cell {number} has not been run")
        for output in cell.get("outputs", []):
            data = output.get("data", {})
            texts += [output.get("text", ""), data.get("text/plain", "")]
            texts.append(re.sub(r"base64,[\w+/=]+", "", data.get("text/html", "")))
            if output.output_type == "error":
                found.append(f"cell {number} raised {output.ename}")
            if output.get("name") == "stderr":
                found.append(f"cell {number} wrote to stderr: {output.text.strip()}")
            if WIDGET in data:
                found.append(f"cell {number} stores a widget")
        if any(LOCAL_PATH.search(text) for text in texts):
            found.append(f"cell {number} shows a local path")
    return found


def main() -> int:
    parser = argparse.ArgumentParser(description="Execute the notebooks again and store their outputs.")
    parser.add_argument("names", nargs="*", metavar="NAME", help="a notebook, or the start of its name")
    starts = tuple(Path(name).name for name in parser.parse_args().names) or ("",)
    paths = sorted(FOLDER.glob("*.ipynb"))
    for start in starts:
        if not any(path.name.startswith(start) for path in paths):
            parser.error(f"no notebook's name starts with {start!r}")

    failed = False
    for path in (path for path in paths if path.name.startswith(starts)):
        began = time.perf_counter()
        try:
            problems = faults(notebook := executed(path))
        except CellExecutionError as error:
            problems = [str(error)]
        if problems:
            failed = True
            print(f"{path.name} is left as it was:", *problems, sep="\n  ", file=sys.stderr)
        else:
            nbformat.write(compact(notebook), path)
            print(f"{path.name}: {time.perf_counter() - began:.0f} s, {path.stat().st_size / 1000:.0f} kB")
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
