"""Case lists, tables, and parallel, resumable runs."""
