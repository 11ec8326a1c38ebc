"""Time aio_armnn beside LiteRT, ONNX Runtime and OpenVINO. docs/performance.md gives the method."""

import argparse
import json
import statistics
import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path

import aio_armnn as ann
from aio_armnn.workers import default_threads
from benchmarks import arithmetic, checks, layers, suite, timing
from benchmarks.peak import peaks
from benchmarks.peers import Peer, open_vino, peers_for

PEERS = ("LiteRT", "ORT", "OpenVINO")


class NotTimed(Exception):
    """Says why."""


class WrongResult(NotTimed):
    pass


@dataclass
class Result:
    model: str
    measure: str
    ours: float  # seconds a call, as are the next two
    peers: dict[str, float]
    floor: float
    placement: dict[str, int]  # layers on each backend

    @property
    def ratio(self) -> float:
        return min(self.peers.values()) / self.ours


class Contest:
    """One model on one number of threads: loaded everywhere, and checked."""

    def __init__(self, name: str, path: Path, runtime: ann.Runtime, backends: Sequence[str]) -> None:
        self.name, self.path, self.runtime = name, path, runtime
        self.model = runtime.load_blocking(path, backends=backends)
        self.inputs = suite.make_inputs(name, self.model.inputs)
        self.arrays = list(self.inputs.values())
        graph, sizes = arithmetic.read(path, self.inputs)
        self.work = sum((arithmetic.multiply_adds(layer, sizes) for layer in graph.layers), Counter())
        self.peers = self._checked_peers(arithmetic.is_quantized(graph))

    def allow_fast_math(self, backends: Sequence[str]) -> None:
        """From here on it is our `fast_math` against OpenVINO's bfloat16."""
        exact = self._outputs(self.model)
        self.model = self.runtime.load_blocking(self.path, backends=backends, fast_math=True)
        if "OpenVINO" not in self.peers:
            raise NotTimed("OpenVINO does not run it")
        self.peers = {"OpenVINO": partial(open_vino, precision="bf16")}
        theirs = checks.distance(self.peers["OpenVINO"](self.path, self.arrays, 1)(), exact)
        if (ours := checks.distance(self._outputs(self.model), exact)) > max(2 * theirs, 1e-4):
            raise WrongResult(f"WRONG RESULT: {ours:.2g} from float32, and OpenVINO {theirs:.2g}")

    def _outputs(self, model: ann.Model) -> checks.Outputs:
        return list(model.execute_blocking(self.inputs).values())

    def _checked_peers(self, quantized: bool) -> dict[str, Peer]:
        peers, answers = peers_for(self.path), {}
        for name, peer in peers.items():
            try:
                answers[name] = peer(self.path, self.arrays, self.runtime.threads)()
            except Exception as error:
                print(f"{self.name}: {name} fails: {' '.join(str(error).split())[:120]}", file=sys.stderr)
        if not answers:
            raise NotTimed("no peer runs it")
        ours, oracle = self._outputs(self.model), next(iter(answers.values()))
        reference = partial(self.runtime.load_blocking, self.path, backends=["CpuRef"])
        if not checks.is_right(ours, [*answers.values()], quantized, lambda: self._outputs(reference())):
            raise WrongResult(f"WRONG RESULT: {checks.distance(ours, oracle):.2g} of the largest output away")
        for name, answer in list(answers.items()):
            if not checks.is_fair(answer, oracle, quantized):
                print(f"{self.name}: {name} gives another result, and is left out", file=sys.stderr)
                del answers[name]
        return {name: peers[name] for name in answers}

    def blocking(self, seconds: float) -> Result:
        calls = {
            name: peer(self.path, self.arrays, self.runtime.threads) for name, peer in self.peers.items()
        }
        calls["ours"] = partial(self.model.execute_blocking, self.inputs)
        times = timing.race({name: timing.blocking(call) for name, call in calls.items()}, seconds)
        return self._result("blocking", times.pop("ours"), times)

    def awaited(self, callers: int, seconds: float) -> Result:
        threads = self.runtime.threads
        # Interpreters, and threads in each. A lone caller may be better served by one that has them all.
        shapes = {(min(callers, threads), 1), (min(callers, threads), max(1, threads // callers))}
        with ExitStack() as stack:
            calls = {"ours": partial(self.model.execute, self.inputs)}
            for name, peer in self.peers.items():
                for count, each in shapes:
                    runners = [peer(self.path, self.arrays, each) for _ in range(count)]
                    calls[name, each] = stack.enter_context(timing.pooled(runners))
            times = timing.race({key: timing.awaited(call, callers) for key, call in calls.items()}, seconds)
        best = {name: min(times[name, each] for _, each in shapes) for name in self.peers}
        return self._result(f"awaited by {callers}", times["ours"], best)

    def _result(self, how: str, ours: float, peers: dict[str, float]) -> Result:
        threads = self.runtime.threads
        floor = sum(count / peaks()[kind] for kind, count in self.work.items()) / threads
        placement = dict(Counter(record.backend for record in self.model.placement))
        return Result(
            self.name, f"{how}, {threads} thread{'s' * (threads > 1)}", ours, peers, floor, placement
        )


def _measure(name: str, path: Path, options: argparse.Namespace) -> Iterator[Result]:
    counts = sorted({default_threads() if word == "all" else int(word) for word in options.threads})
    for threads in counts[-1:] if options.mode == "awaited" else counts:
        with ann.Runtime(threads) as runtime:
            contest = Contest(name, path, runtime, options.backends)
            if options.fast_math:
                contest.allow_fast_math(options.backends)
            if options.mode != "awaited":
                yield contest.blocking(options.seconds)
            if options.mode != "blocking" and threads == counts[-1]:
                yield from (contest.awaited(callers, options.seconds) for callers in options.callers)
            if options.layers:
                layers.show(path, contest.inputs, threads)


def _row(model: str, measure: str, *cells: str) -> str:
    return f"{model[:36]:<37}{measure:<25}" + "".join(f"{cell:>10}" for cell in cells)


def _show(result: Result, backend: str) -> None:
    times = (result.ours, *map(result.peers.get, PEERS), result.floor)
    cells = [f"{time * 1e6:,.{int(time < 1e-3)}f}" if time else "-" for time in times]
    others = "".join(
        f"  {count} layers on {name}" for name, count in result.placement.items() if name != backend
    )
    print(_row(result.model, result.measure, *cells, f"{result.ratio:.2f}x") + others, flush=True)


def _options(arguments: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("models", nargs="*", help="files, or parts of the names of the suite's models (default: all)")
    add("--threads", nargs="+", default=["1", "all"], help="numbers, or all; awaited calls get the largest")
    add("--mode", choices=["blocking", "awaited", "both"], default="both")
    add("--callers", nargs="+", type=int, default=[1, 32], help="tasks that await calls at once")
    add("--seconds", type=float, default=0.5, help="for each runtime in each measure")
    add("--backends", nargs="+", default=["CpuAcc", "CpuRef"])
    add("--fast-math", action="store_true", help="time fast_math beside OpenVINO's bfloat16")
    add("--layers", action="store_true", help="also print each layer's time on CpuAcc")
    add("--json", type=Path, help="also write the results to this file")
    return parser.parse_args(arguments)


def main(arguments: Sequence[str] | None = None) -> int:
    options = _options(arguments)
    results: list[Result] = []
    skipped: dict[str, str] = {}
    wrong = False
    print("Microseconds a call. The ratio is the best peer's time over ours.")
    print(_row("model", "measure", "ours", *PEERS, "floor", "ratio"))
    for name, fetch in suite.select(options.models).items():
        try:
            for result in _measure(name, fetch(), options):
                results.append(result)
                _show(result, options.backends[0])
        except (ann.Error, NotTimed) as error:
            wrong |= isinstance(error, WrongResult)
            skipped[name] = str(error) if isinstance(error, NotTimed) else f"aio_armnn cannot run it: {error}"
            print(_row(name, " ".join(skipped[name].split())[:200]), flush=True)
    means = {}
    for measure in dict.fromkeys(result.measure for result in results):
        ratios = [result.ratio for result in results if result.measure == measure]
        means[measure] = statistics.geometric_mean(ratios)
        print(_row(f"geometric mean of {len(ratios)}", measure, *[""] * 5, f"{means[measure]:.2f}x"))
    if options.json:
        rows = [asdict(result) | {"ratio": result.ratio} for result in results]
        options.json.write_text(json.dumps({"results": rows, "means": means, "not_timed": skipped}, indent=1))
    return int(wrong)


if __name__ == "__main__":
    sys.exit(main())
