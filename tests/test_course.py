import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from dre_cvx.cli import main

ROOT = Path(__file__).parents[1]


def contents(folder):
    files = [*folder.glob("*.ipynb"), *folder.glob("checks/*.py")]
    return {file.relative_to(folder): file.read_bytes() for file in files}


def test_the_copy_is_whole_and_a_second_run_keeps_a_students_work(tmp_path, capsys):
    folder = tmp_path / "my course"
    assert main(["course", str(folder)]) == 0
    expected = contents(ROOT / "notebooks")
    assert contents(folder) == expected
    (folder / "01_quick_start.ipynb").write_bytes(b"my answers")
    (folder / "02_why_trim.ipynb").unlink()
    assert main(["course", str(folder)]) == 0
    assert contents(folder) == expected | {Path("01_quick_start.ipynb"): b"my answers"}
    said = capsys.readouterr().out
    assert said.count("Kept your") == 1
    assert f"Wrote 1 of {len(expected)} files" in said


def test_a_file_in_place_of_the_folder_is_named_and_kept(tmp_path, capsys):
    (file := tmp_path / "notes").write_text("mine")
    assert main(["course", str(file)]) == 1
    assert "notes" in capsys.readouterr().err
    assert file.read_text() == "mine"


@pytest.mark.slow
def test_the_wheel_needs_no_clone(tmp_path):
    subprocess.run(
        [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path], cwd=ROOT, check=True
    )
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(tmp_path)
        lessons = {
            Path(name).relative_to("dre_cvx/lessons") for name in wheel.namelist() if "/lessons/" in name
        }
        assert lessons == contents(ROOT / "notebooks").keys()
        assert not [name for name in wheel.namelist() if "__pycache__" in name]
    metadata = next(tmp_path.glob("*.dist-info/METADATA")).read_text(encoding="utf-8")
    assert all(f"\n{field}: " in metadata for field in ("Summary", "Keywords", "Classifier"))
    program = "from dre_cvx import cli; print(cli.LESSONS); cli.main(['course', 'copy'])"
    said = subprocess.run(
        [sys.executable, "-c", program], cwd=tmp_path, check=True, capture_output=True, text=True
    )
    assert said.stdout.startswith(str(tmp_path / "dre_cvx" / "lessons"))
    assert contents(tmp_path / "copy") == contents(ROOT / "notebooks")


def test_a_write_that_fails_leaves_no_part_of_a_file(tmp_path, monkeypatch, capsys):
    def fills_the_disk(path, content, write=Path.write_bytes):
        write(path, content[:100] if "02_" in path.name else content)
        if "02_" in path.name:
            raise OSError("No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(Path, "write_bytes", fills_the_disk)
        assert main(["course", str(tmp_path)]) == 1
    assert sorted(file.name[:2] for file in tmp_path.iterdir()) == ["00", "01"]
    assert main(["course", str(tmp_path)]) == 0
    assert contents(tmp_path) == contents(ROOT / "notebooks")
    assert "Kept" not in capsys.readouterr().out
