"""The command line, for a computer that has Slicer but no separate Python. For the usage, run:

Slicer --no-splash --no-main-window --disable-modules --exit-after-startup --python-script run.py -- help
"""

import sys
from pathlib import Path

if __name__ == "__main__":
    # The library is inside the module directory in a built extension, and one level up in a checkout.
    module_directory = Path(__file__).resolve().parents[1]
    is_built = (module_directory / "PancreasRadiomicsLib").is_dir()
    sys.path += [str(module_directory), str(module_directory if is_built else module_directory.parent)]

    from PancreasRadiomicsBackend.headless import main

    sys.exit(main(sys.argv[1:]))
