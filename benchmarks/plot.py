"""Draws quality against CPU time, from the tables in docs/benchmarks.md."""

from pathlib import Path

from matplotlib.figure import Figure

DOCS = Path(__file__).parent.parent / "docs"
PANELS = ("VoiceBank PESQ", "DNS PESQ", "DNSMOS OVRL")


def column(heading: str) -> dict[str, float]:
    """From the first table with this heading, by each row's name."""
    tables = (DOCS / "benchmarks.md").read_text().split("\n\n")
    table = next(text for text in tables if f"| {heading} |" in text)
    headings, _, *rows = ([cell.strip() for cell in line.split("|")[1:-1]] for line in table.splitlines())
    return {row[0]: float(row[headings.index(heading)]) for row in rows}


def main() -> None:
    figure, factors = Figure(figsize=(12, 3.6), layout="constrained"), column("real-time factor")
    factors["DeepFilterNet3, filled"] = factors["DeepFilterNet3"]
    for axes, heading in zip(figure.subplots(1, len(PANELS)), PANELS, strict=True):
        points = {name: (100 * factors[name], score) for name, score in column(heading).items() if name in factors}
        ours = {name: point for name, point in points.items() if name.startswith("dfm-stream, ")}
        axes.plot(*zip(*ours.values(), strict=True), "o-", label="dfm-stream")
        peers = {name: point for name, point in points.items() if not name.startswith("dfm-stream")}
        axes.plot(*zip(*peers.values(), strict=True), "s", color="grey")
        for name, point in (ours | peers).items():
            axes.annotate(
                name.removeprefix("dfm-stream, "), point, (3, 5), textcoords="offset points", fontsize="small"
            )
        axes.set(xlabel="% of one core", ylabel=heading)
        axes.margins(0.15)
        axes.set_xlim(left=0)
    figure.axes[0].legend(loc="lower right")
    figure.savefig(DOCS / "quality-and-cpu.png", dpi=90)


if __name__ == "__main__":
    main()
