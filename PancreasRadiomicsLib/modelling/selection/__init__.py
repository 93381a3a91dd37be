"""Feature selectors. Each is a scikit-learn transformer that outputs its columns in rank order."""
