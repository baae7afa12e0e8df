import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.docs import ROOT


@pytest.mark.parametrize(
    ("source", "passes"),
    [
        ("def test_a(): pytest.skip('no browser')", False),
        ("pytest.importorskip('absent_module')", False),
        ("def test_a(): pytest.skip('the outside data is absent')", True),
    ],
)
def test_only_a_lack_of_outside_data_may_skip_a_test(source, passes, monkeypatch):
    Path("test_it.py").write_text(f"import pytest\n{source}\ndef test_b(): assert pytest\n")
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    command = [sys.executable, "-m", "pytest", "-p", "tests.support.skips", "--no-skips"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert (result.returncode == 0, "unexpected skip" in result.stdout) == (passes, not passes)
