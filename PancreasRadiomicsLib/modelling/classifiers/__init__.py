"""Classifiers that tune their hyperparameters and their decision threshold on their training rows.

Each evaluates its whole grid in one call, so that grid points share work.
"""
