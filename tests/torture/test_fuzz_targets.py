"""The fuzzers are run by hand, so this keeps their targets in step with the code."""

import subprocess
import sys
from pathlib import Path

import pytest

from .fuzz import TARGETS

_CHECK_SAMPLES = "from torture.fuzz.{} import check, samples; print(len([check(one) for one in samples()]))"


@pytest.mark.parametrize("target", TARGETS)
def test_a_target_passes_its_own_samples(target):
    command = [sys.executable, "-c", _CHECK_SAMPLES.format(target)]  # a process of its own, since some lower limits
    done = subprocess.run(command, cwd=Path(__file__).parents[1], capture_output=True, text=True, check=False)
    assert done.returncode == 0 and int(done.stdout) > 0, done.stderr
