"""Shows a comparison as Markdown, JSON or an SVG chart."""

import io
import json
import math
import statistics
from dataclasses import asdict, dataclass

from .contest import Entry, Result
from .runtimes import RUNTIMES, TENON, Case

_COLUMNS = (
    "Model",
    "Runtime",
    "Median ms",
    "Speed",
    "Of peak",
    "First result ms",
    "Peak MB",
    "Difference",
    "Notes",
)


def label(case: Case) -> str:
    """Returns a short name that tells cases apart."""
    tokens = f", {case.length} tokens" if case.model.kind == "text" else ""
    plural = "s" if case.threads > 1 else ""
    return f"{case.model.name}{tokens}, batch {case.batch}, {case.threads} thread{plural}"


def _cell(value: float | None, style: str, scale: float = 1) -> str:
    return "" if value is None else format(value * scale, style)


def _note(entry: Entry) -> str:
    if entry.failure:
        return "FAILED: " + " ".join(entry.failure.replace("|", "/").split())
    return entry.declined or f"{entry.precision}, {entry.setting}"


@dataclass
class Report:
    """The results of one command."""

    cpu: str
    peaks: dict[int, float | None]
    """Operations a second, by thread count."""
    results: list[Result]

    def _row(self, result: Result, entry: Entry) -> list[str]:
        return [
            label(result.case),
            entry.runtime,
            _cell(entry.median, ".2f", 1e3),
            _cell(result.speed(entry), ".2f"),
            _cell(result.share(entry, self.peaks[result.case.threads]), ".0%"),
            _cell(entry.first_result_seconds, ".0f", 1e3),
            _cell(entry.peak_bytes, ".0f", 1e-6),
            _cell(entry.difference, ".0e"),
            _note(entry),
        ]

    def speeds(self) -> list[float]:
        """Returns Tenon's speed in each case; none unless it has one in all of them."""
        speeds = [r.speed(e) for r in self.results for e in r.entries if e.runtime == TENON]
        return [speed for speed in speeds if speed] if all(speeds) else []

    def markdown(self) -> str:
        """Returns the machine, the versions and a table with a row per case and runtime."""
        pairs = [(result, entry) for result in self.results for entry in result.entries]
        versions = {f"{entry.runtime} {entry.version}" for _, entry in pairs if entry.version}
        peaks = [f"{peak / 1e9:.0f} GFLOP/s on {n}" for n, peak in self.peaks.items() if peak]
        rule = ["---", "---", *["--:"] * (len(_COLUMNS) - 3), "---"]
        rows = [list(_COLUMNS), rule, *(self._row(*pair) for pair in pairs)]
        widths = [max(len(cell) for cell in column) for column in zip(*rows, strict=True)]
        widths[-1] = 0
        lines = [
            f"{self.cpu}. FMA peak by threads: {', '.join(peaks) or 'not measured'}.",
            f"{', '.join(sorted(versions))}.",
            "Speed is the fastest peer's time divided by the row's.",
            "",
            *(f"| {' | '.join(map(str.ljust, row, widths))} |" for row in rows),
        ]
        if speeds := self.speeds():
            mean = statistics.geometric_mean(speeds)
            lines += ["", f"Tenon's speed: geometric mean {mean:.2f}, lowest {min(speeds):.2f}."]
        return "\n".join(lines) + "\n"

    def json(self) -> str:
        """Returns every figure, each timed run included."""
        cases = [
            asdict(result.case)
            | {
                "model": result.case.model.name,
                "flops": result.flops,
                "entries": [
                    asdict(entry)
                    | {
                        "median_seconds": entry.median,
                        "speed": result.speed(entry),
                        "share_of_peak": result.share(entry, self.peaks[result.case.threads]),
                    }
                    for entry in result.entries
                ],
            }
            for result in self.results
        ]
        return (
            json.dumps({"cpu": self.cpu, "fma_peak": self.peaks, "cases": cases}, indent=1) + "\n"
        )

    def svg(self) -> str:
        """Returns a chart of speeds with a row per case: a bar for Tenon, a dot for each peer."""
        from matplotlib import rc_context
        from matplotlib.figure import Figure

        names = [entry.runtime for entry in self.results[0].entries]
        rows = range(len(self.results))
        figure = Figure((8, 1.1 + 0.17 * len(rows)), layout="constrained")
        axes = figure.subplots()
        for index, name in enumerate(names):
            entries = [result.entries[index] for result in self.results]
            speeds = list(map(Result.speed, self.results, entries))
            color = f"C{list(RUNTIMES).index(name)}"
            if name == TENON:
                bars = axes.barh(
                    rows, [s or 0 for s in speeds], color=color, alpha=0.35, label=name
                )
                texts = [
                    f"{speed:.2f}" if speed else entry.declined or "failed"
                    for speed, entry in zip(speeds, entries, strict=True)
                ]
                axes.bar_label(bars, texts, padding=3, fontsize=7)
            else:
                axes.plot([s or math.nan for s in speeds], rows, ".", color=color, label=name)
        axes.set_yticks(rows, [label(result.case) for result in self.results], fontsize=7)
        axes.set_ylim(len(rows) - 0.4, -0.6)
        axes.margins(x=0.08)
        axes.axvline(1, color="grey", linewidth=0.8, zorder=0)
        axes.set_xlabel(f"Speed relative to the fastest peer, on {self.cpu}")
        axes.spines[["top", "right"]].set_visible(False)
        figure.legend(loc="outside upper center", ncols=len(names), frameon=False, fontsize=8)
        text = io.StringIO()
        with rc_context({"svg.fonttype": "none", "svg.hashsalt": "tenon"}):
            figure.savefig(text, format="svg", metadata={"Date": None})
        return text.getvalue()
