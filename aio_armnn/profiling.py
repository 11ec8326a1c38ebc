"""Where the time of calls went. Each call has a record of its own, so interleaving cannot mix them up."""

from __future__ import annotations

import json
import os
import time
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, NamedTuple

Kind = Literal["queue", "workload", "layer"]


class Span(NamedTuple):
    """Times are nanoseconds of `time.monotonic_ns`. A layer that ran in several parts gives their sum."""

    kind: Kind
    name: str
    track: str  # the worker, device or backend
    start: int
    duration: int


@dataclass(eq=False)
class Trace:
    """One call. The members of a batch all show the layers of that batch."""

    priority: str = "medium"
    backends: Mapping[str, str] = field(default_factory=dict, repr=False)  # of each layer
    start: int = field(default_factory=time.monotonic_ns)
    duration: int = 0
    outcome: str = "running"  # then "completed", "failed", "cancelled" or "refused"
    calls: int = 1  # how many ran as one
    spans: list[Span] = field(default_factory=list)

    def add(self, kind: Kind, name: str, track: str, start: int, duration: int | None = None) -> None:
        """From any thread. With no `duration`, the span ends now."""
        self.spans.append(
            Span(kind, name, track, start, time.monotonic_ns() - start if duration is None else duration)
        )

    @property
    def queue(self) -> int:
        """Nanoseconds spent waiting: for a batch, working memory, a worker or more urgent calls."""
        return sum(span.duration for span in self.spans if span.kind == "queue")

    @property
    def compute(self) -> int:
        """Nanoseconds spent in layers."""
        return sum(self.layers.values())

    @property
    def layers(self) -> dict[str, int]:
        """Nanoseconds for each layer."""
        totals: Counter[str] = Counter()
        for span in self.spans:
            if span.kind == "layer":
                totals[span.name] += span.duration
        return dict(totals)


class Profile:
    """Collects calls: pass it as `profile=`, or get one from `model.profile()`."""

    def __init__(self) -> None:
        self.calls: list[Trace] = []

    def table(self) -> str:
        """The mean time of the calls that completed, and of their layers, the slowest first."""
        calls = [call for call in self.calls if call.outcome == "completed"]
        if not calls:
            return "no call has completed"
        layers: Counter[tuple[str, str]] = Counter()
        for call in calls:
            layers.update({(name, call.backends.get(name, "")): spent for name, spent in call.layers.items()})
        scale, width = 1e-3 / len(calls), max(len(name) for name, _ in [("layer", ""), *layers])
        total, queue = (sum(getattr(call, part) for call in calls) * scale for part in ("duration", "queue"))
        compute = layers.total() * scale
        lines = [
            f"{len(calls)} calls, each {total:,.1f} µs: {queue:,.1f} queued, {compute:,.1f} computing",
            f"{'layer':<{width}}  {'backend':<10}{'µs':>12}{'share':>8}",
        ]
        for (name, backend), spent in layers.most_common():
            share = spent / max(layers.total(), 1)
            lines.append(f"{name:<{width}}  {backend:<10}{spent * scale:>12,.1f}{share:>8.1%}")
        return "\n".join(lines)

    __str__ = table

    def to_json(self) -> str:
        """Every call with all its spans. Times are in nanoseconds."""
        fields = ("priority", "outcome", "calls", "start", "duration", "queue", "compute", "layers")
        records = [
            {name: getattr(call, name) for name in fields}
            | {"spans": [span._asdict() for span in call.spans]}
            for call in self.calls
        ]
        return json.dumps({"calls": records})

    def save_trace(self, path: str | os.PathLike[str]) -> None:
        """Write a file for ui.perfetto.dev or chrome://tracing: a row for each call, worker and device."""
        Path(path).write_text(json.dumps({"traceEvents": list(self._events())}))

    def _events(self) -> Iterator[dict[str, Any]]:
        rows: defaultdict[str, int] = defaultdict(lambda: len(rows) + 1)
        seen: set[Span] = set()

        def event(row: str, name: str, start: int, duration: int, **details: object) -> dict[str, Any]:
            times = {"ts": start / 1000, "dur": duration / 1000}
            return {"ph": "X", "pid": 1, "tid": rows[row], "name": name, **times, "args": details}

        for number, call in enumerate(self.calls):
            row = f"call {number}"
            yield event(row, row, call.start, call.duration, priority=call.priority, outcome=call.outcome)
            for span in call.spans:
                if span.kind != "layer":
                    yield event(
                        row, f"{span.kind}: {span.name}", span.start, span.duration, backend=span.track
                    )
                elif span not in seen:
                    seen.add(span)
                    yield event(span.track, span.name, span.start, span.duration, call=number)
        for row, number in rows.items():
            yield {"ph": "M", "pid": 1, "tid": number, "name": "thread_name", "args": {"name": row}}
