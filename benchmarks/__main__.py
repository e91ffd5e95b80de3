"""`python -m benchmarks [NAME...]` runs the `main` of each bench_NAME.py, or of all."""

import subprocess
import sys
from pathlib import Path

known = sorted(
    path.stem.removeprefix("bench_") for path in Path(__file__).parent.glob("bench_*.py")
)
if unknown := set(sys.argv[1:]) - set(known):
    sys.exit(f"no benchmark {', '.join(unknown)}; there are {', '.join(known)}")
for name in sys.argv[1:] or known:
    print(name, flush=True)
    # A process each, so that none is measured in the heap that another left.
    subprocess.run(
        [sys.executable, "-c", f"import benchmarks.bench_{name} as b; b.main()"], check=True
    )
