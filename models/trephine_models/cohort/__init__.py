"""Cohort statistics: selecting features, cross-validating classifiers, predicting, and agreement."""
