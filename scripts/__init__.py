"""Scripts that rebuild the bundled models. Run each from the checkout as `python -m scripts.<name>`."""
