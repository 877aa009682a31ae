"""`python -m geok`: geok_diagnostics' report. Exits with 0 if geok is usable, and 1 if not."""

import argparse
import sys

from . import _C
from ._runtime import op_names


def main() -> int:
    parser = argparse.ArgumentParser(
        prog="python -m geok", description="Report on the GPUs, the compilers and the cache."
    )
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    parser.add_argument("--only", metavar="OP,...", help="judge the cache for these ops alone")
    parser.add_argument("--version", action="version", version=f"geok {_C.VERSION}")
    options = parser.parse_args()
    try:
        usable, report = _C.diagnostics(op_names(options.only), options.json)
    except ValueError as error:
        parser.error(str(error))
    print(report.rstrip("\n"))
    if not options.json and "geok_precompile" in report:
        print("\nIn Python, geok.precompile(targets) does the work of geok_precompile.")
    return 0 if usable else 1


if __name__ == "__main__":
    sys.exit(main())
