"""The report of a training run or a validation, with its figures, tables and checklists."""
