"""`python -m tscm` is the `tscm` command."""

import sys

from tscm.app.cli.main import main

if __name__ == "__main__":
    sys.exit(main())
