"""`python -m benchmarks.speed.contenders MODULE.FUNCTION JOB_AS_JSON` prints the figures as JSON."""

import json
import sys
from importlib import import_module
from pathlib import Path

from benchmarks.speed.contenders import Job

if __name__ == "__main__":
    module, function = sys.argv[1].split(".")
    fields = json.loads(sys.argv[2])
    job = Job(**fields | {name: Path(fields[name]) for name in ("source", "target")})
    figures = getattr(import_module(f"{__package__}.{module}"), function)(job)
    print(f"\n{json.dumps(figures)}")
