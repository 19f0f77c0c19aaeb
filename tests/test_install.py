"""The package as users install it. Its dependencies are borrowed from the tests' own environment."""

import os
import re
import shutil
import subprocess
import sys
import sysconfig
import venv

import pytest

from tests.support.live import ROOT, eventually, fetch, free_port, need, running
from tests.support.metrics import Metrics

pytestmark = pytest.mark.slow


def from_a_wheel(folder):
    subprocess.run(
        [sys.executable, "-m", "build", "--wheel", "--no-isolation", "-o", folder, ROOT],
        check=True,
        capture_output=True,
    )
    return next(folder.glob("*.whl"))


def from_a_git_url(folder):
    """A repository of the working tree, so that uncommitted changes are tested too."""
    repository = folder / "repository"
    shutil.copytree(ROOT / "r2monitor", repository / "r2monitor")
    for name in ("pyproject.toml", "README.md", ".gitignore"):
        shutil.copy(ROOT / name, repository)
    git = [
        need("git", "git"),
        "-c",
        "user.name=test",
        "-c",
        "user.email=test@example.com",
        "-c",
        "commit.gpgsign=false",
    ]
    for arguments in (["init"], ["add", "."], ["commit", "-m", "Test"]):
        subprocess.run([*git, *arguments], cwd=repository, check=True, capture_output=True)
    return f"git+{repository.as_uri()}"


@pytest.mark.parametrize(("package", "states"), [(from_a_wheel, [0, 1, 0]), (from_a_git_url, [0])])
def test_the_demo_runs_from_another_folder(tmp_path, package, states):
    prefix, elsewhere, log, port = (
        tmp_path / "venv",
        tmp_path / "elsewhere",
        tmp_path / "demo.log",
        free_port(),
    )
    venv.create(prefix, symlinks=True)
    (prefix / os.path.relpath(sysconfig.get_path("purelib"), sys.prefix) / "borrowed.pth").write_text(
        sysconfig.get_path("purelib")
    )
    install = [
        "-m",
        "pip",
        "install",
        "--no-deps",
        "--no-index",
        "--no-build-isolation",
        "--ignore-installed",
    ]
    subprocess.run([prefix / "bin/python", *install, package(tmp_path)], check=True, capture_output=True)
    elsewhere.mkdir()
    origin = subprocess.check_output(
        [prefix / "bin/python", "-c", "import r2monitor; print(r2monitor.__file__)"], cwd=elsewhere
    )
    assert origin.decode().startswith(str(prefix))
    assert os.path.exists(origin.decode().strip().replace("__init__.py", "py.typed"))

    def alarms():
        get = Metrics(fetch(f"http://127.0.0.1:{port}/metrics").body.decode())
        return {sample.value for sample in get.find("bias_alarm") + get.find("segment_bias_alarm")}

    with running(
        [prefix / "bin/r2monitor", "demo", "--listen", f"127.0.0.1:{port}"], log, cwd=elsewhere
    ) as demo:
        eventually(lambda: "alarm quiet" in log.read_text(), 60)
        assert b"yield" in fetch(re.search(r"Status page +(\S+)", log.read_text())[1]).body
        for state in states:
            eventually(lambda state=state: alarms() == {state})
        demo.terminate()
        assert demo.wait(30) == 0
    assert "FIRING" in log.read_text() or 1 not in states
    assert not list(elsewhere.iterdir())
