"""The instructions of one step on emulated Arm cores, and its hottest loops beside their limits.

QEMU traces a step of the release program. llvm-mca then simulates each loop, with every load
served by the L1 cache. It needs what `.ci/arm` installs, and LLVM 19.
"""

import argparse
import json
import os
import re
import subprocess
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from programs import ROOT, WORK, table

FOLDER = WORK / "arm"
# QEMU's core, and llvm-mca's model of it. Neoverse N1 is the Cortex-A76 for servers.
CORES = {"cortex-a57": "cortex-a57", "cortex-a76": "neoverse-n1"}
MODELS: dict[str, list[object]] = {
    "sensor, int8": ["--shape", "sensor"],
    "driving, f32": [ROOT / "models" / "driving.onset"],
    "paper, int8": ["--shape", "paper", "--precision", "int8"],
    "paper, int4": ["--shape", "paper", "--precision", "int4"],
}
# A step calls each of these once.
STEP = ["onset::student::Student::run", "onset::student::Student::conclude"]
# A call that comes after those for the golden vectors, and has a full history.
CALL = 256
ITERATIONS = 500
# The products in one multiplying instruction.
PRODUCTS = {"fmla": 4, "smull": 8, "smull2": 8, "smlal": 8, "smlal2": 8, "sdot": 16}


def output(*command: object, given: str | None = None) -> str:
    words = list(map(str, command))
    return subprocess.run(words, input=given, stdout=subprocess.PIPE, text=True, check=True).stdout


@dataclass
class Program:
    """An executable with symbols, and the instruction and function at each address."""

    path: Path
    start: int
    instructions: dict[int, str]
    functions: dict[int, str]

    @classmethod
    def read(cls, path: Path) -> "Program":
        segment = re.search(r"LOAD +\S+ +(\S+) .* R E ", output("llvm-readelf-19", "-lW", path))
        if not segment:
            raise SystemExit(f"{path} has no code")
        program, function = cls(path, int(segment[1], 16), {}, {}), ""
        options = ["--disassemble", "--demangle", "--no-show-raw-insn", "--mattr=+dotprod"]
        for line in output("llvm-objdump-19", *options, path).splitlines():
            if label := re.fullmatch(r"\w+ <(.*?)(::h\w{16}.*)?>:", line):
                function = label[1]
            elif found := re.match(r" +(\w+): +\t(.*)", line):
                address = int(found[1], 16)
                program.instructions[address] = re.sub(r"0x\w+ <.*", ".", found[2]).expandtabs(1)
                program.functions[address] = function
        return program

    def trace(self, core: str, model: list[object], function: str) -> list[int]:
        """The address of each instruction that one call executes."""
        entry = next((at for at, name in self.functions.items() if name == function), None)
        if entry is None:
            raise SystemExit(f"{self.path} has no symbol {function}")
        plugin = f"{FOLDER / 'trace.so'},entry={entry - self.start},call={CALL}"
        qemu = ["qemu-aarch64", "-L", "/usr/aarch64-linux-gnu", "-cpu", core, "-plugin", plugin]
        blocks = output(*qemu, self.path, "bench", *model, "--seconds", 10_000)
        addresses: list[int] = []
        for line in blocks.splitlines():
            offset, length = map(int, line.split())
            addresses += range(self.start + offset, self.start + offset + 4 * length, 4)
        return addresses


def loops(trace: list[int]) -> list[tuple[tuple[int, ...], int]]:
    """The innermost loops with the instructions that each executed, the most first."""
    cycles: Counter[tuple[int, ...]] = Counter()
    path: dict[int, int] = {}
    for address in trace:
        if address in path:
            cycles[tuple(path)[path[address] :]] += 1
            path.clear()
        path[address] = len(path)
    counts, taken, found = Counter(trace), set[int](), []
    for cycle, _ in cycles.most_common():
        if taken.isdisjoint(cycle):
            taken.update(cycle)
            found.append((cycle, len(cycle) * min(counts[address] for address in cycle)))
    return sorted(found, key=lambda loop: -loop[1])


def simulate(core: str, instructions: list[str]) -> tuple[float, float]:
    """The cycles of an iteration, and the cycles that it occupies its busiest unit."""
    if not instructions:
        return 0.0, 0.0
    options = ["-mtriple=aarch64", f"-mcpu={CORES[core]}", f"-iterations={ITERATIONS}", "-json"]
    report = json.loads(output("llvm-mca-19", *options, given="\n".join(instructions)))
    summary = report["CodeRegions"][0]["SummaryView"]
    return summary["TotalCycles"] / ITERATIONS, summary["BlockRThroughput"]


def limit(core: str, instructions: list[str]) -> float:
    """The cycles that a loop's vector loads and stores alone, or its arithmetic alone, would take.

    Work that better code might avoid does not count: loads of scalars or from the stack, moves,
    and in a loop of integer products everything but the multiplications.
    """
    memory = [line for line in instructions if re.match(r"(ld|st)\w+ q(?!.*\[(sp|x29))", line)]
    multiplications = [line for line in instructions if re.match(r"sdot|smull|smlal", line)]
    arithmetic = [line for line in instructions if re.match(r"(?!ld|st|mov|dup)\w+ v", line)]
    return max(simulate(core, part)[1] for part in (memory, multiplications or arithmetic))


def describe(core: str, instructions: list[str]) -> list[str]:
    """The cells for a loop's work, length, cycles and limit."""
    names = Counter(line.split()[0] for line in instructions if re.match(r"(?!ld|st)\w+ v", line))
    work = ", ".join(f"{count} {name}" for name, count in names.most_common(3))
    cycles, least = simulate(core, instructions)[0], limit(core, instructions)
    products = sum(PRODUCTS.get(name, 0) * count for name, count in names.items())
    over = f"{cycles / least - 1:.0%}" if least else ""
    figures = [f"{cycles:.1f}", f"{least:.1f}", over, f"{products / cycles:.1f}"]
    return [work or "scalar", str(len(instructions)), *figures]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--program", type=Path, help="an unstripped aarch64 build [default: build]")
    parser.add_argument("--share", type=float, default=2, help="the least %% of a step to list")
    parser.add_argument("--listing", action="store_true", help="print each loop's instructions")
    options = parser.parse_args()

    FOLDER.mkdir(parents=True, exist_ok=True)
    output("cc", "-O2", "-shared", "-fPIC", ROOT / "bench/arm_trace.c", "-o", FOLDER / "trace.so")
    os.environ |= {"CARGO_TARGET_DIR": str(FOLDER), "CARGO_PROFILE_RELEASE_STRIP": "none"}
    path = options.program or Path(output(ROOT / "firmware-config/cross-build").strip())
    program = Program.read(path)

    header = ["Function", "Share", "Work", "Length", "Cycles", "Limit", "Over", "Products a cycle"]
    for core in CORES:
        for name, model in MODELS.items():
            trace = [at for function in STEP for at in program.trace(core, model, function)]
            rows = []
            print(f"\n{core}, {name}: {len(trace):,} instructions a step\n")
            for loop, executed in loops(trace):
                share = 100 * executed / len(trace)
                # The C library is not in the listing.
                if share >= options.share and all(at in program.instructions for at in loop):
                    lines = [program.instructions[address] for address in loop]
                    function = "::".join(program.functions[loop[0]].split("::")[-2:])
                    rows.append([function, f"{share:.1f}%", *describe(core, lines)])
                    if options.listing:
                        print(f"{function}, {share:.1f}%", *lines, sep="\n    ")
            print(table(header, rows), flush=True)


if __name__ == "__main__":
    main()
