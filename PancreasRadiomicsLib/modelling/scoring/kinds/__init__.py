"""The kinds of model. A kind imports only the standard library, numpy and SciPy.

A kind is a module of this package, named as the model file's "kind", that defines
`build_scorer(model) -> Scorer`. It is called when the file is loaded, and must validate `model.parameters`
then, raising `ValueError` for anything that it could not score with.
"""

import pkgutil
from functools import cache


@cache
def list_model_kinds() -> tuple[str, ...]:
    """Return the names of the modules of this package."""
    return tuple(module.name for module in pkgutil.iter_modules(__path__))
