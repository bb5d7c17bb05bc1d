"""The student on one thread: Onset beside ONNX Runtime, tract and rten, all called from Rust.

Every engine is first compared with Onset in f32. Each peer runs in several forms, and its fastest
counts. The first run also builds `bench/engines`.
"""

import itertools

import forms
from programs import scratch, table
from race import Model, Size, Timing, versions

SHAPES = ("sensor", "paper")
# Channels and classes. The trainer widens the student at 146, 219 and 292 channels.
ODD_SIZES = [
    (3, 2),
    (3, 200),
    (10, 7),
    (37, 17),
    (73, 65),
    (147, 33),
    (220, 129),
    (300, 2),
    (300, 200),
]

# Each row's name, and its timings.
Rows = dict[str, list[Timing]]


def fastest(timings: list[Timing], precision: str | None = None) -> Timing:
    chosen = (timing for timing in timings if precision in (None, timing.precision))
    return min(chosen, key=lambda timing: timing.microseconds)


def of(runtime: str, timings: list[Timing]) -> list[Timing]:
    return [timing for timing in timings if timing.runtime == runtime]


def figure(timing: Timing) -> str:
    return f"{timing.microseconds:,.{1 if timing.microseconds < 100 else 0}f}"


def peer_figures(timings: list[Timing]) -> str:
    """In f32, and in each other precision that is faster."""
    plain = fastest(timings, "f32")
    best = (fastest(timings, precision) for precision in sorted({t.precision for t in timings}))
    faster = [timing for timing in best if timing.microseconds < plain.microseconds]
    return "; ".join([figure(plain), *(f"{t.precision} {figure(t)}" for t in faster)])


def ratio(timings: list[Timing], precision: str | None) -> str:
    peer = fastest([timing for timing in timings if timing.form], precision)
    return f"{peer.microseconds / fastest(of('Onset', timings), precision).microseconds:.1f}×"


def times(heading: str, rows: Rows) -> str:
    precisions = [timing.precision for timing in of("Onset", next(iter(rows.values())))]
    header = [
        heading,
        *(f"Onset {precision}" for precision in precisions),
        *(f"{runtime} {version}" for runtime, version in versions().items()),
        "f32 against the fastest f32",
        "Best against the best",
    ]
    lines = [
        [
            name,
            *map(figure, of("Onset", timings)),
            *(peer_figures(of(runtime, timings)) for runtime in versions()),
            ratio(timings, "f32"),
            ratio(timings, None),
        ]
        for name, timings in rows.items()
    ]
    return table(header, lines)


def errors(rows: Rows) -> str:
    """Of each engine's fastest form in each precision, against Onset in f32."""

    def error(runtime: str, precision: str, timings: list[Timing]) -> str:
        alike = [timing for timing in of(runtime, timings) if timing.precision == precision]
        return f"{fastest(alike).p_error:.0e}" if alike else ""

    engines = {(one.runtime, one.precision): None for one in itertools.chain(*rows.values())}
    lines = [
        [" ".join(engine), *(error(*engine, timings) for timings in rows.values())]
        for engine in engines
        if engine != ("Onset", "f32")
    ]
    return table(["Largest error in p", *rows], lines)


def sections() -> dict[str, str]:
    """Markdown tables, by name."""
    cases = {"step": forms.STEP, "window": forms.WINDOW, "recording": forms.RECORDING}
    rows: dict[str, Rows] = {name: {} for name in (*cases, "sizes")}
    with scratch() as folder:
        for shape in SHAPES:
            model = Model(shape, folder)
            for name, case in cases.items():
                rows[name][f"{shape.capitalize()} shape"] = model.race(case)
        for channels, classes in ODD_SIZES:
            size: Size = {"channels": channels, "classes": classes}
            model = Model(size, folder)
            name = f"{channels} channels ({model.features:,} features), {classes} classes"
            rows["sizes"][name] = model.race(forms.STEP)
    return {
        "Cached step": times("µs a cached step", rows["step"]),
        "Whole window": times("µs a step, the peers on the whole window", rows["window"]),
        "Odd sizes": times("µs a cached step", rows["sizes"]),
        "Whole recording": times("µs a frame of a recording", rows["recording"]),
        "Errors": errors(rows["step"]),
    }
