import os
import shutil
import subprocess
import sys
import zipfile

import pytest

import bigtsne
from support import ROOT


@pytest.mark.skipif(not shutil.which("uv"), reason="builds with uv")
def test_the_wheel_runs_the_demo_cold_on_two_workers_with_no_home(tmp_path):
    subprocess.run(["uv", "build", "--quiet", "--wheel", "--out-dir", tmp_path], cwd=ROOT, check=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(tmp_path / "site")
    sources = {path.relative_to(ROOT / "pipeline") for path in (ROOT / "pipeline").rglob("*.py")}
    assert {path.relative_to(tmp_path / "site") for path in (tmp_path / "site").rglob("*.py")} == sources
    nowhere = {"HOME": "/dev/null/home", "XDG_CACHE_HOME": "", "NUMBA_CACHE_DIR": "", "PYTHONDONTWRITEBYTECODE": "1"}
    variables = {**os.environ, **nowhere, "PYTHONPATH": str(tmp_path / "site"), "TMPDIR": str(tmp_path)}
    code = "import bigtsne.cli.main as m; assert '/site/' in m.__file__; m.main()"
    subprocess.run(
        [sys.executable, "-c", code, "demo", "--workers", "2"], cwd=tmp_path, env=variables, check=True, timeout=300
    )
    assert bigtsne.open(tmp_path / "bigtsne-demo").quality["recall"] > 0.55
    assert not list((tmp_path / "site").rglob("*.nb?"))
    assert list(tmp_path.glob("bigtsne-*/*/*/*.nbi"))
