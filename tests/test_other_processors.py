"""The kernels' tests again, compiled for narrower registers, and with every access checked."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from numba.core.codegen import get_host_cpu_features

FILES = "test_lstm_kernel.py", "test_series_kernels.py", "test_decoding.py", "test_stored_models.py"
AVX2 = {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "+avx,+avx2,+fma"}
NEEDS_AVX2 = pytest.mark.skipif("+avx2" not in get_host_cpu_features(), reason="needs AVX2")


@pytest.mark.parametrize(
    ("target", "lanes"),
    [
        pytest.param(AVX2, 8, marks=NEEDS_AVX2, id="avx2"),
        pytest.param({"NUMBA_CPU_NAME": "generic", "NUMBA_BOUNDSCHECK": "1"}, 4, id="generic"),
    ],
)
def test_another_processor(target, lanes, tmp_path):
    script = (
        f"import pytest, sys, seqpress.kernels.simd as simd; assert simd.LANES == {lanes};"
        f"sys.exit(pytest.main([*{FILES}, '-q', '-k', 'not torch']))"
    )
    environment = os.environ | target | {"NUMBA_CACHE_DIR": str(tmp_path)}
    done = subprocess.run(
        [sys.executable, "-c", script],
        cwd=Path(__file__).parent,
        env=environment,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
