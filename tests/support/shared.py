"""Recordings and tables whose licences keep them out of this repository."""

from pathlib import Path

import pytest

DATA = Path(__file__).parents[3] / "shared" / "data"

needs_data = pytest.mark.skipif(not DATA.is_dir(), reason="the outside data folder is absent")
