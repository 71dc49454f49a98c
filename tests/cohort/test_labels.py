"""Which patients, diagnoses and features come out of tables as labs keep them."""

import numpy as np
import pandas as pd
import pytest

from cohort.cohorts import MPN, saved, tables
from trephine.cohort.study import read_study
from trephine.errors import InputError
from trephine.results.names import Known, Names
from trephine.results.record import encode
from trephine_models.morphometry.columns import COLUMNS, MPN_FEATURES


@pytest.fixture
def study(tmp_path):
    return lambda table, labels, features="paper", clinical=(): read_study(
        *saved(tmp_path, table, labels), "mpn", features, clinical
    )


def note(study, start):
    return next(line for line in study.notes if line.startswith(start))


@pytest.mark.parametrize(
    "typed", [str.lower, " {} ".format, "{}.svs".format, "{}.OME.TIF".format, "D:\\scans\\{}.ndpi".format]
)
def test_slide_names_match_as_typed(study, typed):
    table, labels = tables()
    table["slide"] = labels["slide"] = table["slide"] + ".1 é"
    clean = study(table, labels)
    found = study(table, labels.assign(slide=labels["slide"].str.normalize("NFD").map(typed))[::-1])
    assert (found.cohort.patients, found.notes) == (clean.cohort.patients, clean.notes)
    assert np.array_equal(found.cohort.truth, clean.cohort.truth)


def test_spellings_of_a_diagnosis_are_one_class(study):
    table, labels = tables()
    labels.loc[[0, 10, 11, 12], "diagnosis"] = ["et", "Pre PMF", "prePMF", "pre–PMF"]
    cohort = study(table, labels).cohort
    assert dict(zip(cohort.classes, cohort.counts, strict=True)) == MPN


def test_leading_zeros_are_kept_and_matched_when_a_spreadsheet_lost_them(study):
    table, labels = tables(prefix="")
    found = study(table, labels.assign(slide=labels["slide"].astype(int)))
    assert found.cohort.patients == tuple(table["slide"])
    assert "7 as 007" in note(found, "Matched apart from leading zeros")
    table.loc[29, "slide"] = labels.loc[29, "slide"] = "7"
    cohort = study(table, labels).cohort
    assert [cohort.classes[cohort.truth[cohort.patients.index(name)]] for name in ("007", "7")] == ["ET", "PV"]


def test_whatever_is_left_out_is_named(study):
    table, labels = tables(MPN | {"MPN-NOS": 2})
    table.loc[0, ["status", "model_hash"]] = "failed", ""
    table["cell_density_sd"] = 0.0
    table.loc[20, list(COLUMNS)] = np.nan
    labels.loc[10, "diagnosis"], labels.loc[11, "slide"], labels.loc[31, "diagnosis"] = "n/a", "S11", "mpn-u"
    found = study(table, labels)
    assert found.cohort.counts.tolist() == [9, 8, 9]
    assert found.notes == [
        "Left out because their analysis failed: S000.",
        "In labels.csv but not in the table: S11.",
        "There is no patient column, so slides were taken as independent.",
        "Left out because they have no diagnosis: S010, S011.",
        "Left out because none of the features was measured: S020.",
        "Predicted and not trained on, being MPN-NOS or MPN-U: S030, S031.",
        "Constant, or missing in more than half of the patients: cell_density_sd.",
    ]


@pytest.mark.parametrize("header", ["patient", "Patient ID"])
def test_a_patients_slides_become_one_row(study, header):
    table, labels = tables()
    labels[header] = [f"{index // 2:02}" for index in range(30)]
    labels.loc[1, "diagnosis"] = ""
    table.loc[:1, "roi_area_mm2"], table.loc[:1, "cellularity"] = [1, 3], [0.2, 0.6]
    cohort = study(table, labels).cohort
    assert (cohort.patients[0], cohort.counts.tolist()) == ("00", [5, 5, 5])
    assert cohort.values[0, cohort.features.index("cellularity")] == pytest.approx(0.5)


def test_a_file_name_that_two_slides_share_is_no_label(study, tmp_path):
    names = Names()
    for folder in "ab":
        names.claim(Known("", "HE", f"{folder}/HE.svs", "", folder), finished=[], in_run=[])
    (tmp_path / "names.json").write_bytes(encode(names))
    table, labels = tables()
    table.loc[[0, 29], "slide"] = labels.loc[[0, 29], "slide"] = [known.name for known in names.slides]
    assert len(study(table, labels).cohort.patients) == 30
    with pytest.raises(InputError, match=r"'HE.svs' could mean HE \(a/HE.svs\) and HE-2 \(b/HE.svs\)"):
        study(table, labels.replace("HE", "HE.svs")[:29])


def test_a_file_named_like_the_second_of_two_namesakes_is_no_label(study, tmp_path):
    names = Names()
    for stem, folder in ("HE", "a"), ("HE", "b"), ("HE-2", "c"):
        names.claim(Known("", stem, f"{folder}/{stem}.svs", "", folder), finished=[], in_run=[])
    (tmp_path / "names.json").write_bytes(encode(names))
    table, labels = tables()
    table.loc[[0, 1, 29], "slide"] = labels.loc[[0, 1, 29], "slide"] = [known.name for known in names.slides]
    assert len(study(table, labels).cohort.patients) == 30
    with pytest.raises(InputError, match=r"'HE-2' could mean HE-2-2 \(c/HE-2.svs\) and HE-2 \(b/HE.svs\)"):
        study(table, labels.drop(1).replace("HE-2-2", "HE-2"))


def test_a_slide_with_a_row_of_its_own_takes_none_that_differs_in_zeros(study):
    table, labels = tables(prefix="")
    labels.loc[30] = "7", "ET"
    found = study(table, labels.assign(Hb=[None] * 15 + [12] * 15 + [19]), clinical=["Hb"])
    assert np.isnan(found.cohort.values[7, -1])
    assert note(found, "In labels.csv but not") == "In labels.csv but not in the table: 7."


def test_signs_and_ranges_tell_diagnoses_apart(study):
    table, labels = tables()
    labels["diagnosis"] = np.repeat(["-1", "1", "1-2", "12", "MF-1", "mf 1"], 5)
    assert study(table, labels).cohort.counts.tolist() == [5, 5, 5, 5, 10]


def test_none_is_a_diagnosis_but_no_patient(study):
    table, labels = tables()
    found = study(table, labels.replace("ET", "None").assign(patient=["None"] * 3 + [f"P{n}" for n in range(27)]))
    assert dict(zip(found.cohort.classes, found.cohort.counts, strict=True)) == {"None": 10, "pre-PMF": 10, "PV": 10}
    assert note(found, "These slides name no patient").endswith("S000, S001, S002.")


@pytest.mark.parametrize("named", [0, 1])
def test_gaps_in_the_labels_patients_do_not_split_those_of_the_table(study, named):
    table, labels = tables()
    table["patient"] = [f"T{index // 2}" for index in range(30)]
    labels["patient"] = ["Lab 1"] * named + [""] * (30 - named)
    found = study(table, labels)
    assert found.cohort.counts.tolist() == [5, 5, 5]
    assert found.patients.slides(["Lab 1" if named else "T0"]) == ["S000", "S001"]


def test_copies_of_a_slide_under_two_patients_are_noted(study):
    table, labels = tables()
    table.loc[1, list(COLUMNS)] = table.loc[0, list(COLUMNS)]
    table.loc[2:3, list(COLUMNS)] = 0
    assert note(study(table, labels), "These patients have the same").endswith(": S000 = S001.")


def changed(frame, row, **cells):
    frame = frame.astype(dict.fromkeys(cells, object))
    frame.loc[row, list(cells)] = list(cells.values())
    return frame


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda t, y: (changed(t, 3, method="watershed"), y), r"differ in method.*'watershed' \(S003\)"),
        (lambda t, y: (changed(t, 3, model_hash="ff"), y), "differ in model_hash"),
        (lambda t, y: (changed(t, 3, settings_hash="ff"), y), "differ in settings_hash"),
        (lambda t, y: (changed(t, 3, slide="S004"), y), "several rows for S004"),
        (lambda t, y: (changed(t, 3, cellularity="0.5x"), y), "cellularity of slide S003 is '0.5x'"),
        (
            lambda t, y: (changed(t, 3, slide="S004.tif"), changed(y, 4, slide="S004.SVS")),
            "fits the slides",
        ),
        (lambda t, y: (t, changed(y, 29, slide="S000.svs")), r"conflicting .* slide S000 \(ET and PV\)"),
        (lambda t, y: (t, y.assign(patient=[*range(29), 0])), r"conflicting .* patient 0 \(ET and PV\)"),
        (lambda t, y: (t, changed(y, 3, diagnosis="EY")), r"5 folds need 5 .* 'EY' has 1 \(S003\)"),
        (lambda t, y: (changed(t, 1, roi_area_mm2=""), y.assign(patient=[1, *range(1, 30)])), "S001 needs a roi_area"),
        (lambda t, y: (t, y.assign(diagnosis="ET")), "two diagnoses or more"),
        (lambda t, y: (t, y.assign(diagnosis="")), "two diagnoses or more"),
        (lambda t, y: (t, y.assign(slide="x" + y["slide"])), "names none of the table's slides"),
        (lambda t, y: (t, y.rename(columns={"diagnosis": "dx"})), "needs a header with .*diagnosis.*'dx'"),
        (lambda t, y: (t.assign(status="failed"), y), "two diagnoses or more.*analysis failed"),
        (lambda t, y: (t.assign(**dict.fromkeys(COLUMNS, 1)), y), "no feature can be used"),
        (lambda t, y: (t[["slide", "mpp"]], y), "no numeric column"),
    ],
)
def test_what_would_mislead_is_refused(study, spoil, message):
    with pytest.raises(InputError, match=rf"\.csv.*{message}"):
        study(*spoil(*tables()))


def test_clinical_values_are_features_only_when_named(study):
    table, labels = tables()
    table["age"] = np.arange(30) + 40
    labels["JAK2"], labels["Hb"] = ["Pos", "neg", ""] * 10, ["13,5", "15", "NA"] * 10
    assert study(table, labels).cohort.features == MPN_FEATURES
    assert set(study(table, labels, "all").cohort.features) == set(COLUMNS)
    cohort = study(table, labels, "all", ["Age", "jak2", "Hb"]).cohort
    np.testing.assert_array_equal(cohort.values[:3, -3:], [[40, 1, 13.5], [41, 0, 15], [42, np.nan, np.nan]])
    for name, message in ("mpp", "cannot be a feature"), ("LDH", "no column 'LDH'"):
        with pytest.raises(InputError, match=message):
            study(table, labels, "all", [name])


@pytest.mark.parametrize("features", ["paper", "all"])
def test_in_a_foreign_table_numbers_are_features_but_bookkeeping_is_not(study, features):
    table, labels = tables()
    names = ["size", "cellularity", "mpp", "roi_area_mm2", "seconds", "read_s", "Case ID", "pixel_size_um", "target"]
    names += ["PatientID", "Case No.", "sample", "#", "diagnosis_code", "followup"]
    foreign = pd.DataFrame(np.random.default_rng(0).random((30, len(names))), columns=names)
    found = study(foreign.assign(slide=table["slide"], stain="HE"), labels, features)
    assert found.cohort.features == ("size", "cellularity")
    assert "Case ID" in note(found, "Not features")
