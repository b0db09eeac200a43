"""``python -m knockgraph``."""

import sys

from knockgraph.cli.main import main

sys.exit(main())
