"""Tests that need a program skip without it, except in the project's own CI."""

import os

import pytest


def need(present, reason):
    if present:
        return
    if os.environ.get("ARMEVAL_TESTS_NEED_ALL"):
        pytest.fail(reason)
    pytest.skip(reason)
