import sys

from prmonitor._commands.main import main

sys.exit(main())
