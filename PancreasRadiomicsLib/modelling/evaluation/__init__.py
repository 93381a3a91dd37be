"""Cross-validation, performance metrics and the content of metrics.json."""
