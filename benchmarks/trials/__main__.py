"""`python -m benchmarks.trials MODULE:FUNCTION COUNT` runs one trial and prints its figure."""

import sys
from pkgutil import resolve_name

print(resolve_name(f"{__package__}.{sys.argv[1]}")(int(sys.argv[2])))
