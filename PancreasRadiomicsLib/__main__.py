"""`python -m PancreasRadiomicsLib` is the `pancreas-radiomics` command."""

from .commands.main import main

if __name__ == "__main__":
    raise SystemExit(main())
