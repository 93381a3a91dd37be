"""The location of the public test data, which is not part of the repository."""

import os
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
DATA = Path(os.environ.get("PANCREAS_RADIOMICS_DATA", ROOT.parent / "shared" / "data"))
REAL_CT = DATA / "nih-pancreas-ct" / "PANCREAS_0001_ct.nrrd"
REAL_MASK = DATA / "nih-pancreas-ct" / "PANCREAS_0001_manual_pancreas.nrrd"
