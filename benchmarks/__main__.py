"""Run the benchmarks one after another, and print the tables of docs/benchmarks.md."""

import subprocess
import sys

from benchmarks.timing import argument_parser

NAMES = [
    "predict",
    "long_tails",
    "pretrain",
    "cache",
    "expiry",
    "ablation",
    "rules",
    "phones",
    "coverage",
    "judge",
    "page_cost",
    "routes",
    "hover",
    "nights",
    "nights --held-back",
    "nights --forger gain",
    "nights --forger waste",
    "tuning",
    "verdicts",
    "reach",
    "sign_in",
    "live_site",
    "middleware",
    "habits",
    "parse",
    "traffic",
    "train",
    "train --large",
    "analyze",
    "commands",
    "warmer",
    "proxy",
    "proxy_memory",
    "proxy_replay",
    "proxy_conformance",
    "video",
    "packages",
    "app_calls",
]

parser = argument_parser(__doc__)
parser.add_argument("names", nargs="*", metavar="NAME", help=f"some of {', '.join(NAMES)}; by default all")
options = parser.parse_args()
failed = []
for name in options.names or NAMES:
    print(f"\n## {name}", flush=True)
    module, *flags = f"benchmarks.{name}".split()
    command = [sys.executable, "-m", module, *flags, "--data", options.data, "--rounds", str(options.rounds)]
    if subprocess.run(command, check=False).returncode:
        failed.append(name)
sys.exit(f"Failed: {', '.join(failed)}" if failed else 0)
