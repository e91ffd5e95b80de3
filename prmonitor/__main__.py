import sys

from prmonitor._cli.main import main

sys.exit(main())
