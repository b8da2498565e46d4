"""What the tests of the gallery share."""

import dataclasses
import functools

import numpy as np
import pytest

import nfr_jax
from nfr_jax.gallery.calibration import calibrate


@functools.cache
def calibrated(model, people):
    """`model` with thresholds from the last hundred of `people`."""
    calibration = calibrate(model, people.take(np.arange(800, 1200))) | {"fmr": 0.01}
    return dataclasses.replace(model, calibration=calibration, extractor="ours")


def refused(code, match=None):
    """Expects an `InputError` with this code."""
    return pytest.raises(nfr_jax.InputError, match=match, check=lambda error: error.code == code)


def on_disk(folder):
    return b"".join(file.read_bytes() for file in folder.rglob("*") if file.is_file())
