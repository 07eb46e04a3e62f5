"""Run the benchmarks: `python -m benchmarks` runs them all, and `python -m benchmarks NAME...` those named."""

import argparse
import subprocess
import sys
from pathlib import Path

FOLDER = Path(__file__).parent


def available() -> list[str]:
    """The modules here that have a `main`; the others are their helpers."""
    return sorted(path.stem for path in FOLDER.glob("[!_]*.py") if "\ndef main(" in path.read_text())


def succeeds(name: str) -> bool:
    """Run one benchmark in a process of its own, so that none inherits another's memory or caches."""
    print(f"\n== {name}", flush=True)
    program = f"from benchmarks.{name} import main; main()"
    return subprocess.run([sys.executable, "-c", program], cwd=FOLDER.parent).returncode == 0


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(available()))
    names = parser.parse_args().names or available()
    if unknown := set(names) - set(available()):
        parser.error(f"there is no benchmark {', '.join(sorted(unknown))}; choose from {', '.join(available())}")
    if failed := [name for name in names if not succeeds(name)]:
        sys.exit(f"failed: {', '.join(failed)}")


if __name__ == "__main__":
    main()
