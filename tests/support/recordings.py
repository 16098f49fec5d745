"""Recorded provider traffic, read from the folder that CUTLINE_TEST_DATA names."""

import os
from pathlib import Path

import pytest


def recordings(pattern):
    """Test parameters: the files that match, or one skip when no folder is named."""
    folder = os.environ.get("CUTLINE_TEST_DATA")
    if not folder:
        return [pytest.param(None, marks=pytest.mark.skip(reason="CUTLINE_TEST_DATA is not set"))]
    paths = sorted(Path(folder).glob(pattern))
    if not paths:
        raise FileNotFoundError(f"CUTLINE_TEST_DATA holds no {pattern}")
    return [pytest.param(path, id=path.stem) for path in paths]
