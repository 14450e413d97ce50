import sys

from braidwork.cli.app import main

sys.exit(main())
