"""Creation and refinement of masks."""
