"""What the benchmarks share: wrk, cores, memory and percentiles."""

import itertools
import json
import os
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tests.harness.tools import ROOT

COUNTER = "@@@@@@@@@"
"""post.lua puts a new number here in each request."""
_COUNTER_STARTS = itertools.cycle(range(0, 10**9, 10**6))
_STARTED = time.monotonic()


@dataclass(frozen=True)
class Load:
    """Latencies are in milliseconds."""

    requests: int
    seconds: float
    errors: int
    p50: float
    p99: float
    longest: float

    @property
    def rate(self) -> float:
        return self.requests / self.seconds


def two_cores() -> tuple[int, int]:
    if not shutil.which("wrk") or len(cores := sorted(os.sched_getaffinity(0))) < 2:
        sys.exit("The benchmarks need Linux, two cores and wrk (apt-get install wrk).")
    return cores[0], cores[-1]


def pin(pid: int, *cores: int) -> None:
    subprocess.run(["taskset", "-a", "-p", "-c", ",".join(map(str, cores)), str(pid)], check=True, capture_output=True)


def recorded(name: str) -> dict[str, Any]:
    review: dict[str, Any] = json.loads((ROOT / f"tests/data/reviews/{name}.json").read_text())
    review["request"]["uid"] = review["request"]["uid"][: -len(COUNTER)] + COUNTER
    return review


def save(review: dict[str, Any], path: Path) -> Path:
    path.write_text(json.dumps(review, separators=(",", ":")))
    return path


def wrk(address: str, body: Path, core: int, seconds: int, connections: int = 16, pause_ms: float = 0) -> Load:
    command = ["taskset", "-c", str(core), "wrk", "-t1", f"-c{connections}", f"-d{seconds}s", "--timeout=10s"]
    command += ["-s", str(Path(__file__).with_name("post.lua")), f"https://{address}"]
    command += ["--", str(body), str(next(_COUNTER_STARTS)), str(pause_ms)]
    output = subprocess.run(command, check=True, capture_output=True, text=True, timeout=seconds + 60).stdout
    load = Load(**json.loads(output.splitlines()[-1]))
    if load.errors or not load.requests:
        raise RuntimeError(f"requests failed:\n{output}")
    return load


def p50_p99(samples: Sequence[float]) -> tuple[float, float]:
    return statistics.median(samples), statistics.quantiles(samples, n=100, method="inclusive")[98]


def milliseconds(samples: Sequence[float]) -> str:
    return "{:.1f} / {:.1f} ms".format(*p50_p99(samples))


def time_calls(call: Callable[[], None], count: int) -> str:
    samples = []
    for _ in range(count):
        started = time.perf_counter()
        call()
        samples.append((time.perf_counter() - started) * 1000)
    return milliseconds(samples)


def cpu_seconds(pid: int) -> float:
    user, system = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def progress(message: str) -> None:
    print(f"{time.monotonic() - _STARTED:4.0f} s  {message}", file=sys.stderr, flush=True)


def print_table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    """As Markdown, ready for docs/performance.md."""
    print("\n" + "\n".join(f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *rows)), flush=True)


def print_columns(columns: Mapping[str, Mapping[str, str]]) -> None:
    """One row for each figure. Its cell is empty in a column that did not measure it."""
    names = dict.fromkeys(name for figures in columns.values() for name in figures)
    print_table(["", *columns], [[name, *(each.get(name, "") for each in columns.values())] for name in names])
