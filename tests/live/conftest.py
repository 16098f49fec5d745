"""These tests call a real model, so they are collected only when the environment names one."""

import os

if not (os.environ.get("CUTLINE_TEST_LIVE_URL") and os.environ.get("CUTLINE_TEST_LIVE_MODEL")):
    collect_ignore_glob = ["test_*.py"]
