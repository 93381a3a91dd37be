"""The feature engine: preprocessing, filters, texture matrices and the feature classes."""
