import shutil

import pytest

from qupath.projects import AWKWARD, TISSUE, discs, make_project, write_slide


@pytest.fixture(scope="session")
def first_project(qupath, tmp_path_factory):
    folder = tmp_path_factory.mktemp("qupath") / AWKWARD
    return make_project(folder / "project", write_slide(folder / f"{AWKWARD}.tif", discs(), annotations=[TISSUE]))


@pytest.fixture
def project(first_project, tmp_path):
    """A project of one slide with one ROI. Spaces, quotes and accents are in every path."""
    return shutil.copytree(first_project.parent, tmp_path / AWKWARD / "project") / first_project.name
