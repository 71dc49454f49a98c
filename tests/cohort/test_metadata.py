"""Calls as metadata of a real QuPath project."""

import pytest
import tifffile

from cohort.cohorts import saved, tables
from slides.writers import picture
from trephine.cohort.api import fit_cohort, predict_cohort
from trephine.errors import QuPathError
from trephine.qupath import project_file
from trephine.qupath.create import create_project
from trephine.results.folder import open_results
from trephine.workspaces.project import open_project


def test_each_entry_gets_its_own_call_though_two_share_a_name(qupath, tmp_path):
    model, project, out = tmp_path / "model.json", tmp_path / "project", tmp_path / "results"
    fit_cohort(*saved(tmp_path, *tables(effect=8)), model, protocol="mpn")
    files = [tmp_path / folder / "HE.tif" for folder in "ab"]
    for step, file in enumerate(files, 1):
        file.parent.mkdir()
        tifffile.imwrite(file, picture(downsample=step))
    create_project(files, project, mpp=0.5)
    with open_project(project, write=False) as entries, open_results(out) as results:
        names = [results.claim(entry, []).name for entry in reversed(entries)]
        results.save_names()
    table, labels = tables({"ET": 1, "PV": 2}, effect=8, seed=1)
    saved(out, table.assign(slide=[*names, "elsewhere"]), labels)

    with pytest.raises(QuPathError, match=r"no entry.*: elsewhere\.$"):
        predict_cohort(out, model, out, project=project)

    reopened = project_file.load(project_file.locate(project)).getImageList()
    assert [str(entry.getMetadata().get("Trephine: call")) for entry in reopened] == ["PV", "ET"]

    tifffile.imwrite(files[0], picture(downsample=3))
    with pytest.raises(QuPathError, match=r"no entry.*: HE-2, elsewhere\.$"):
        predict_cohort(out, model, out, project=project)
