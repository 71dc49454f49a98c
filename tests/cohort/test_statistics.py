from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.metrics import confusion_matrix, f1_score, multilabel_confusion_matrix, roc_auc_score
from sklearn.svm import SVC

from cohort.cohorts import cohort_of
from trephine.progress import silent
from trephine_models.cohort.agreement import agreement, icc
from trephine_models.cohort.classifiers import fit_svm, svm_scores
from trephine_models.cohort.cohort import combine_slides
from trephine_models.cohort.diagnoses import concordance
from trephine_models.cohort.evaluation import evaluate, pairwise_p_values
from trephine_models.cohort.metrics import FALSE_POSITIVE_RATES, auc_interval, performance, share_interval
from trephine_models.cohort.model import Prediction, fit_model, predict
from trephine_models.cohort.protocols import PROTOCOLS, SVM
from trephine_models.cohort.selection import p_values, select
from trephine_models.cohort.validation import cross_validate, permutation_p

MPN, CML = PROTOCOLS["mpn"], PROTOCOLS["cml"]


def held_out(cohort, protocol):
    validation = cross_validate(cohort, protocol)
    return performance(validation.scores[SVM], cohort.truth, validation.folds)


@pytest.mark.parametrize(
    ("classes", "by_rank", "reference"),
    [(3, True, stats.kruskal), (2, False, stats.ttest_ind), (3, False, stats.f_oneway)],
)
def test_p_values_are_scipys_with_ties_and_gaps(classes, by_rank, reference):
    random = np.random.default_rng(0)
    truth = np.arange(40) % classes
    values = (random.normal(size=(40, 6)) + 0.4 * truth[:, None]).round(1)
    values[random.random(values.shape) < 0.15] = np.nan
    expected = [reference(*(c[(truth == k) & ~np.isnan(c)] for k in range(classes))).pvalue for c in values.T]
    assert p_values(values, truth, by_rank) == pytest.approx(expected)


def test_pairwise_tests_have_holms_correction():
    cohort = cohort_of(np.array([[*range(5), *range(3, 8), *range(20, 25)]], float).T, np.repeat([0, 1, 2], 5))
    p = pairwise_p_values(cohort)
    assert p["p 0 vs 2"][0] == p["p 1 vs 2"][0] == pytest.approx(3 * 2 / 252)
    assert p["p 0 vs 1"][0] == pytest.approx(stats.mannwhitneyu(range(5), range(3, 8)).pvalue)


@pytest.mark.parametrize(("protocol", "sizes"), [(MPN, (19, 30, 41)), (replace(CML.svm_only(), repeats=8), (59, 31))])
def test_noise_gives_chance(protocol, sizes):
    truth = np.repeat(range(len(sizes)), sizes)
    noise = (np.random.default_rng(seed).normal(size=(90, 300)) for seed in range(20))
    assert np.mean([held_out(cohort_of(values, truth), protocol).auc for values in noise]) == pytest.approx(
        0.5, abs=0.04
    )


def test_a_held_out_patient_has_no_say_in_the_scores_of_their_fold():
    random = np.random.default_rng(1)
    truth = np.arange(30) % 3
    values = random.normal(size=(30, 20)) + truth[:, None] * 0.6
    values[random.random(values.shape) < 0.2] = np.nan
    changed = values.copy()
    changed[0] = 1000
    before, after = (cross_validate(cohort_of(one, truth), MPN) for one in (values, changed))
    beside = before.folds == before.folds[:, :1]
    beside[:, 0] = False
    assert np.array_equal(before.scores[SVM][beside], after.scores[SVM][beside])
    assert not np.array_equal(before.scores[SVM][~beside], after.scores[SVM][~beside])
    assert all((np.bincount(folds * 3 + truth) == 2).all() for folds in before.folds)


def test_constant_and_mostly_missing_features_are_never_kept_and_the_best_stands_in():
    truth = np.arange(20) % 2
    weak, weaker = np.arange(20) // 2 + truth * 0.9, np.arange(20) // 2 + truth * 0.0
    values = np.column_stack([np.full(20, 0.1), np.where(np.arange(20) < 9, truth, np.nan), weaker, weak])
    selection = select(values, truth, MPN)
    assert (selection.columns.tolist(), selection.nothing_passed) == ([3], True)
    assert select(values, truth, CML).columns.tolist() == [2, 3]


def test_a_fold_with_nothing_that_varies_is_scored_at_chance():
    values = np.zeros((12, 1))
    values[0] = 1
    result = evaluate(cohort_of(values, np.arange(12) % 2), replace(CML, repeats=2), 0, 0, silent)
    assert (result.svm.auc, result.validation.nothing_passed) == (0.5, 2)
    assert "Quadratic discriminant" not in result.performances


def test_metrics_are_scikit_learns():
    random = np.random.default_rng(2)
    truth = np.repeat([0, 1, 2], [10, 20, 30])
    scores = (random.normal(size=(2, 60, 3)) + np.eye(3)[truth]).round(1)
    folds = np.tile(np.arange(60) % 2, (2, 1))
    found = performance(scores, truth, folds)
    aucs = [
        roc_auc_score(np.eye(3)[truth[fold::2]], scores[repeat, fold::2], average="weighted")
        for repeat, fold in np.ndindex(2, 2)
    ]
    assert found.auc == pytest.approx(np.mean(aucs))
    twice, calls = np.tile(truth, 2), scores.argmax(axis=2).ravel()
    assert found.accuracy == pytest.approx(f1_score(twice, calls, average="micro"))
    assert found.confusion == pytest.approx(confusion_matrix(twice, calls) / 2)
    (tn, fp), (fn, tp) = multilabel_confusion_matrix(twice, calls).sum(axis=0)
    assert found.g_mean == pytest.approx(np.sqrt(tp / (tp + fn) * tn / (tn + fp)))
    assert np.trapezoid(found.roc_mean, FALSE_POSITIVE_RATES) == pytest.approx(found.class_aucs, abs=0.01)


def test_intervals():
    assert share_interval(8 / 13, 13) == pytest.approx(tuple(stats.binomtest(8, 13).proportion_ci(method="wilson")))
    assert 0.6 < auc_interval(1, 6, 6)[0] < 0.8
    random, true = np.random.default_rng(3), stats.norm.cdf(1 / np.sqrt(2))
    aucs = (random.normal(1, 1, (1000, 30, 1)) > random.normal(0, 1, (1000, 1, 60))).mean(axis=(1, 2))
    assert 0.93 < np.mean([low < true < high for low, high in (auc_interval(auc, 30, 60) for auc in aucs)]) < 0.98


def test_the_permutation_p_tells_signal_from_noise():
    truth = np.arange(20) % 2
    noise = [np.random.default_rng(seed).normal(size=(20, 10)) for seed in range(5)]
    assert permutation_p(cohort_of(noise[0] + 3 * truth[:, None], truth), CML, 19) == 1 / 20
    assert 0.2 < np.mean([permutation_p(cohort_of(values, truth), CML, 19) for values in noise]) < 0.8


@pytest.mark.parametrize("classes", [2, 3])
def test_the_svm_calls_as_scikit_learn_does_even_a_class_between_two_others(classes):
    truth = np.arange(60) % classes
    values = np.random.default_rng(4).normal(size=(60, 1)) + 3 * truth[:, None]
    calls = svm_scores(fit_svm(values, truth), values).argmax(axis=1)
    assert np.array_equal(calls, SVC(kernel="linear").fit(values, truth).predict(values))


def test_scores_are_calibrated_on_new_patients():
    random = np.random.default_rng(5)
    truth = random.choice(3, 3200, p=[0.2, 0.3, 0.5])
    values = random.normal(size=(3200, 4)) + 1.2 * np.eye(4)[truth]
    cohort = cohort_of(values[:200], truth[:200])
    model = fit_model(cohort, MPN, cross_validate(cohort, MPN))
    predictions = predict(model, pd.DataFrame(values[200:]).rename(columns=str))
    scores, right = np.array([list(one.scores.values()) for one in predictions]), np.eye(3)[truth[200:]]
    for low in 0, 0.25, 0.5, 0.75:
        inside = (scores >= low) & (scores < low + 0.25)
        assert scores[inside].mean() == pytest.approx(right[inside].mean(), abs=0.07)
    assert np.mean([any("unlike" in reason for reason in one.reasons) for one in predictions]) < 0.02


def test_slides_combine_by_area_apart_from_totals_and_extremes():
    values = pd.DataFrame(
        {
            "cellularity": [0.2, 0.6, np.nan, np.nan],
            "n_cells": [10, 20, 30, np.nan],
            "mk_radius_max_um": [5, 9, 7, 4],
            "mk_radius_min_um": [5, 9, np.nan, np.nan],
        }
    )
    combined = combine_slides(values, pd.Series(list("aaab")), pd.Series([1.0, 3, 5, 2]))
    np.testing.assert_allclose(combined, [[0.5, 60, 9, 5], [np.nan, np.nan, 4, np.nan]])


def test_icc_and_its_interval_on_the_example_of_shrout_and_fleiss():
    ratings = np.array([[9, 2, 5, 8], [6, 1, 3, 2], [8, 4, 6, 8], [7, 1, 2, 6], [10, 5, 6, 9], [6, 2, 4, 7]], float)
    value, interval = icc(ratings)
    assert (value, *interval) == pytest.approx((0.29, 0.019, 0.761), abs=0.001)


def test_an_offset_is_bias_and_lowers_the_icc():
    values = np.array([0.2, 0.4, 0.5, 0.7])
    assert agreement(values, values).icc == 1
    shifted = agreement(values + np.array([0.1, 0.3, 0.1, 0.3]), values)
    assert shifted.icc < 0.7
    assert shifted.limits_of_agreement == pytest.approx(0.2 + np.array([-1.96, 1.96]) * np.sqrt(0.04 / 3), abs=1e-4)


def test_concordance_on_table_2_of_the_mpn_paper():
    rows = [
        ("PV", "pre-PMF-/PV-LIKE", "PV"),
        ("ET", "pre-PMF-/ET LIKE", "UNCHANGED (>LDH)"),
        ("ET", "ET-LIKE", "PV"),
        ("PV", "pre-PMF-/ET-LIKE", "ET"),
        ("ET", "pre-PMF-/ET-LIKE", "UNCHANGED (>LDH)"),
        ("PV", "pre-PMF-/PV-LIKE", "UNCHANGED"),
        ("PV", "PV-LIKE", ""),
        ("PV", "pre-PMF-/ET-LIKE", ""),
        ("PV", "PV-LIKE", "PV"),
        ("ET", "ET-LIKE", "ET"),
        ("ET", "ET-LIKE", "PV"),
        ("ET", "ET-LIKE", "PMF"),
        ("ET", "ET-LIKE", "ET"),
    ]
    calls, histology, follow_up = zip(*rows, strict=True)
    predictions = [Prediction("", call, call, dict.fromkeys(["pre-PMF", "PV", "ET"], 0), [], [], []) for call in calls]
    at_biopsy, later = concordance(predictions, histology), concordance(predictions, follow_up)
    assert (at_biopsy.agree, at_biopsy.compared, later.agree, later.compared) == (11, 13, 4, 8)
