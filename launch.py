"""Runs the `nfr` command from a checkout: python launch.py --config=configs/demo.py"""

import sys

from nfr_jax.cli.main import main

if __name__ == "__main__":
    sys.exit(main())
