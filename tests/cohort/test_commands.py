"""`trephine cohort` from files to files."""

import json
import os
from dataclasses import replace

import pandas as pd
import pytest
from sklearn.datasets import load_breast_cancer, load_wine

from browser import opened
from cohort.cohorts import MPN, saved, tables
from support import trephine
from trephine.cohort.api import cohort_agreement, evaluate_cohort, fit_cohort, predict_cohort
from trephine.errors import InputError, UsageError
from trephine.tables import read_table
from trephine_models.cohort.protocols import PROTOCOLS

MARKUP = "=<script>$\\x$ 骨</script>"


@pytest.fixture
def brief_cml(monkeypatch):
    monkeypatch.setitem(PROTOCOLS, "cml", replace(PROTOCOLS["cml"], repeats=3))


def test_evaluating_the_mpn_protocol(tmp_path):
    table, labels = tables(MPN | {"MPN-NOS": 2})
    labels = labels.replace("ET", MARKUP).assign(follow_up=[""] * 30 + ["PV", "pre-PMF"])
    table, labels = saved(tmp_path, table, labels)
    out = tmp_path / "out"
    done = trephine(
        "cohort", "evaluate", table, "--labels", labels, "--protocol", "mpn", "--out", out, "--permutations", 19
    )
    metrics = json.loads((out / "metrics.json").read_text(encoding="utf-8"))
    assert min(metrics["auc"], metrics["accuracy"]) > 0.9
    assert (metrics["n_patients"], metrics["folds"], metrics["repeats"], metrics["permutation_p"]) == (30, 5, 5, 0.05)
    always = {name for name, share in metrics["selection_frequency"].items() if share == 1}
    assert always >= {"cellularity", "mk_nucleus_area_mean_um2"}
    assert sum(metrics["selection_frequency"].values()) < 5
    assert list(read_table(out / "unclassifiable.csv")["top_class"]) == ["PV", "PV"]
    assert read_table(out / "patients.csv")["diagnosis"][0] == MARKUP
    assert "slides were taken as independent" in done.stderr
    assert "Warning" not in done.stderr
    with opened(out / "report.html") as page:
        page.check()
        assert page.text("#auc") == f"{metrics['auc']:.2f}"
        assert page.rows("#confusion")[0][1:] == [MARKUP, "pre-PMF", "PV"]
        assert "1 of 2" in page.text()
        assert page.pdf().count(b"/Type /Page\n") in (2, 3)


def test_the_cml_protocol_reports_the_svm_and_compares_eight(tmp_path, brief_cml):
    files = saved(tmp_path, *tables({"CML": 20, "Control": 12}, effect=2.5))
    result = evaluate_cohort(*files, tmp_path, protocol="cml", permutations=0, note="Simulated data")
    classifiers = result.metrics["classifiers"]
    assert len(classifiers) == 8
    assert min(one["auc"] for one in classifiers.values()) > 0.7
    assert result.auc == classifiers["Linear SVM"]["auc"]
    assert sum(result.metrics["selection_frequency"].values()) == pytest.approx(5)
    with opened(result.report) as page:
        page.check()
        assert (page.text(".note"), len(page.rows("#classifiers"))) == ("Simulated data", 9)


@pytest.mark.parametrize("protocol", ["mpn", "cml"])
@pytest.mark.parametrize("load", [load_breast_cancer, load_wine])
def test_known_tables(tmp_path, brief_cml, load, protocol):
    data = load(as_frame=True)
    labels = pd.DataFrame({"slide": data.data.index, "diagnosis": data.target_names[data.target]})
    files = saved(tmp_path, data.data.assign(slide=data.data.index), labels)
    assert evaluate_cohort(*files, tmp_path, protocol=protocol, features="all", permutations=0).auc >= 0.98


def test_results_do_not_replace_an_input(tmp_path):
    table, labels = saved(tmp_path, *tables())
    with pytest.raises(UsageError, match="is an input"):
        evaluate_cohort(table, labels.rename(tmp_path / "patients.csv"), tmp_path, protocol="mpn")


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("fit")
    table, labels = saved(folder, *tables(dict.fromkeys(MPN, 20)))
    trephine("cohort", "fit", table, "--labels", labels, "--protocol", "mpn", "--out", folder / "model.json")
    return folder / "model.json"


def test_predicting(tmp_path, model):
    table, labels = tables({"ET": 1, "PV": 4}, seed=1, prefix="N")
    table[table.columns[7:]] = 20.0
    table["cellularity"] = [0.375, 0.625, 0.625, 5, None]
    table["mk_nucleus_area_mean_um2"] = [20, 20, 20, 20, None]
    labels = labels.assign(diagnosis="MPN-NOS", Histology=["pre-PMF/ET", "ET-like", "PV", "", ""])
    labels["Follow-up"] = ["unchanged", "PV", "PMF", "NA", "None"]
    table, labels = saved(tmp_path, table, labels)
    done = trephine("cohort", "predict", table, "--model", model, "--labels", labels, "--out", tmp_path)
    rows = read_table(tmp_path / "predictions.csv")
    assert list(rows["call"]) == ["ET", "PV", "PV", "indeterminate", "indeterminate"]
    assert 0.8 < rows["score_ET"][0] < 0.999
    assert rows.filter(like="score_").sum(axis=1).to_numpy() == pytest.approx(1, abs=1e-3)
    assert [text.split(";")[0] for text in rows["drivers"][:2]] == ["cellularity low", "cellularity high"]
    assert "unlike the training cohort in cellularity" in rows["why_indeterminate"][3]
    assert "cellularity" in rows["missing_features"][4]
    assert "histology: 2 of 3" in done.stdout
    assert "follow-up: 1 of 2" in done.stdout
    with opened(tmp_path / "predictions.html") as page:
        page.check()
        assert page.rows("#calls")[1][:2] == ["N000", "ET"]


def test_a_name_that_the_console_cannot_show_is_escaped(tmp_path, model):
    table, _ = saved(tmp_path, *tables({"ET": 1}, prefix="骨"))
    narrow = os.environ | {"PYTHONIOENCODING": "cp1252"}
    assert "\\u9aa8000" in trephine("cohort", "predict", table, "--model", model, "--out", tmp_path, env=narrow).stdout


def test_close_scores_are_indeterminate(tmp_path, model):
    table, labels = tables({"ET": 81}, prefix="N")
    table[table.columns[7:]] = 20.0
    table["cellularity"] = [0.5 + index / 640 for index in range(81)]
    table["mk_nucleus_area_mean_um2"] = [25 - index / 16 for index in range(81)]
    predictions = predict_cohort(saved(tmp_path, table, labels)[0], model, tmp_path).calls.predictions
    assert list(dict.fromkeys(one.call for one in predictions)) == ["pre-PMF", "indeterminate", "PV"]


def test_training_patients_are_recognised_but_not_named_in_the_model(tmp_path, model):
    result = predict_cohort(model.parent, model, tmp_path, labels=model.parent / "labels.csv")
    assert result.calls.concordance["histology"].compared == 0
    assert any("fitted on these patients" in note and "S059" in note for note in result.notes)
    assert "S059" not in model.read_text()


def test_a_clinical_feature_goes_from_fit_to_predict(tmp_path):
    table, labels = tables(effect=0)
    labels["Hb"] = labels["diagnosis"].map({"ET": 13, "pre-PMF": 10, "PV": 18})
    table, with_hb = saved(tmp_path, table, labels)
    fit_cohort(table, with_hb, tmp_path / "m.json", protocol="mpn", clinical=["hb"])
    calls = predict_cohort(table, tmp_path / "m.json", tmp_path, labels=with_hb).calls
    assert [one.top_class for one in calls.predictions] == list(labels["diagnosis"])
    with pytest.raises(InputError, match="no column 'hb'"):
        predict_cohort(table, tmp_path / "m.json", tmp_path)


def test_a_new_patient_with_a_training_patients_coarse_values_still_counts(tmp_path):
    table, labels = tables({"ET": 8, "PV": 8})
    table = table[["slide"]].assign(grade=[1, 2] * 4 + [4, 5] * 4)
    fit_cohort(*saved(tmp_path, table, labels), tmp_path / "m.json", protocol="mpn")
    table, labels = saved(tmp_path, *(rows.assign(slide="new " + rows["slide"]) for rows in (table, labels)))
    result = predict_cohort(table, tmp_path / "m.json", tmp_path, labels=labels)
    assert result.calls.concordance["histology"].agree == 16
    assert "too coarse to tell" in result.notes[-1]


def test_a_model_of_noise_says_so(tmp_path):
    result = fit_cohort(*saved(tmp_path, *tables(effect=0)), tmp_path / "m.json", protocol="mpn")
    assert "not clearly above chance" in result.notes[-1]


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda table: table.assign(method="watershed"), "method is watershed"),
        (lambda table: table.assign(model_hash="ffff"), "model_hash is ffff"),
        (lambda table: table.drop(columns="model_hash"), "model_hash is not stated"),
        (lambda table: table.drop(columns="cellularity"), "lacks the columns cellularity"),
    ],
)
def test_features_made_in_another_way_are_refused(tmp_path, model, spoil, message):
    table, labels = tables()
    with pytest.raises(InputError, match=message):
        predict_cohort(saved(tmp_path, spoil(table), labels)[0], model, tmp_path / "out")
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda text: text[:-200], "damaged"),
        (lambda text: text.replace('"slope": ', '"slope": -'), "checksum"),
        (lambda text: text.replace('"offsets": [', '"offsets": [0,'), "do not fit"),
        (lambda text: text.replace('"format_version": 1', '"format_version": 2'), "format version 2"),
        (lambda text: "[]", "is not a model"),
    ],
)
def test_a_damaged_model_is_refused(tmp_path, model, spoil, message):
    (tmp_path / "m.json").write_text(spoil(model.read_text()))
    with pytest.raises(InputError, match=f"m.json.*{message}"):
        predict_cohort(model.parent, tmp_path / "m.json", tmp_path)


def estimates(folder, typed):
    slides = [f"S{index:02}" for index in range(len(typed))]
    table = pd.DataFrame({"slide": slides, "cellularity": [0.5 + index / 100 for index in range(len(typed))]})
    return saved(folder, table, pd.DataFrame({"Slide": slides, "Cellularity": typed}))


def test_agreement_with_cellularity_as_pathologists_type_it(tmp_path):
    sixty = ["60", "60%", "0.6", "0,6", "50-60", "50 – 60 %", "50%-60%", "0.5-0.6", "50 to 60", "~60"]
    table, labels = estimates(tmp_path, [*sixty, "<5", "1%", ">90", "n/a"])
    done = trephine("cohort", "agreement", table, "--labels", labels, "--out", tmp_path)
    assert list(read_table(tmp_path / "agreement.csv")["pathologist"]) == [0.6] * 10 + [0.05, 0.01, 1]
    result = json.loads((tmp_path / "agreement.json").read_text())
    assert (result["n"], result["bias"]) == (13, pytest.approx(0.56 - 7.06 / 13))
    assert "gives no value: S13" in done.stderr
    with opened(tmp_path / "agreement.html") as page:
        page.check()
        assert page.rows("#slides")[1] == ["S00", "50%", "60%", "-10"]


@pytest.mark.parametrize(("others", "meant"), [(["60", "40"], 0.01), (["0.6", "0.4"], 1)])
def test_a_bare_one_follows_its_column(tmp_path, others, meant):
    cohort_agreement(*estimates(tmp_path, ["1", *others]), tmp_path)
    assert read_table(tmp_path / "agreement.csv")["pathologist"][0] == meant


@pytest.mark.parametrize("typed", ["1", "160", "60-50", "high", "2026-05-10", "-5"])
def test_an_unclear_cellularity_is_refused(tmp_path, typed):
    with pytest.raises(InputError, match=f"labels.csv.*S00.*'{typed}'"):
        cohort_agreement(*estimates(tmp_path, [typed, "60", "0.4"]), tmp_path)
