"""Compiled kernels are reused only while all of their source is the same."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import seqpress

KERNEL = """
from seqpress.kernels.helper import ANSWER
from seqpress.kernels.runtime import serial

@serial
def answer():
    return ANSWER
"""
CALL = "from seqpress.kernels.probe import answer; print(answer(), len(answer.stats.cache_hits))"
FULL_DISK = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000));"


@pytest.fixture
def kernels(tmp_path):
    """A copy of the package, with a kernel that takes a constant from another file."""
    shutil.copytree(
        Path(seqpress.__file__).parent,
        tmp_path / "seqpress",
        ignore=shutil.ignore_patterns("__pycache__"),
    )
    folder = tmp_path / "seqpress" / "kernels"
    (folder / "probe.py").write_text(KERNEL)
    (folder / "helper.py").write_text("ANSWER = 1")
    return folder


def call(kernels, before=""):
    """The kernel's result in a new process, and whether it came from the cache."""
    root = kernels.parent.parent
    printed = subprocess.check_output(
        [sys.executable, "-B", "-c", before + CALL],
        cwd=root,
        env=os.environ | {"NUMBA_CACHE_DIR": str(root / "cache")},
    )
    return tuple(map(int, printed.split()))


def test_a_change_to_another_file_is_noticed_even_on_a_full_disk(kernels):
    assert call(kernels) == (1, False)
    assert call(kernels) == (1, True)
    (kernels / "helper.py").write_text("ANSWER = 2")
    assert call(kernels, before=FULL_DISK) == (2, False)
    assert call(kernels) == (2, False)


def test_a_damaged_cache_is_rebuilt(kernels, tmp_path):
    call(kernels)
    for file in (tmp_path / "cache").rglob("*.nb?"):
        file.write_bytes(b"")
    assert [call(kernels) for _ in range(3)] == [(1, False), (1, False), (1, True)]
