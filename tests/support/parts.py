"""Heavy parts. A user who lacks one gets a skip with the reason; CI installs them, so there it is a failure."""

import contextlib
import os

import pytest

from umwelten.infra.programs import DownloadError


def missing(reason):
    if os.environ.get("CI"):
        pytest.fail(f"{reason}, and CI must install it")
    pytest.skip(reason)


def refused(what, cause):
    """Not even CI can do anything about a download that is refused."""
    pytest.skip(f"{what} could not be downloaded: {cause}")


@contextlib.contextmanager
def download(what):
    try:
        yield
    except DownloadError as error:
        refused(what, error)
