"""Preprocessing, feature selection, classifiers, recipes, evaluation, scoring and the model file."""
