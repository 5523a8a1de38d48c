"""Time seqpress beside its peers, then every feature, then inputs larger than memory.

Usage: python benchmarks/speed.py DATA_FOLDER [PART...]
"""

import sys
from pathlib import Path

import torch
from timing import features, kernel, packed, rivals, scale, spark

PARTS = {
    "kernel": kernel.run,
    "events": rivals.event_logs,
    "series": rivals.series,
    "latency": rivals.latency,
    "packed": packed.run,
    "features": features.run,
    "scale": scale.run,
    "spark": spark.run,
}

if __name__ == "__main__":
    if len(sys.argv) < 2 or not set(sys.argv[2:]) <= set(PARTS):
        sys.exit(f"{__doc__}The parts are {', '.join(PARTS)}.")
    print(f"Threads: {torch.get_num_threads()}")
    for name in sys.argv[2:] or PARTS:
        PARTS[name](Path(sys.argv[1]))
