"""PyRadiomics' Python interface, so that a script moves over by changing its imports.

`from radiomics import featureextractor` becomes `from PancreasRadiomicsLib.compat import featureextractor`,
and `import radiomics` becomes `from PancreasRadiomicsLib import compat as radiomics`.
"""

from . import featureextractor as featureextractor
from .logs import logger as logger
from .logs import setVerbosity as setVerbosity
