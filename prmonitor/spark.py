"""The file to give to `spark-submit`. `python -m prmonitor.spark --path` says where it is."""

import sys

from prmonitor._spark.command import main

if __name__ == "__main__":
    sys.exit(main())
