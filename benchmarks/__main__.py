"""Runs the benchmarks, and writes their tables into the manual and the README."""

import argparse
import sys
import time
import traceback

from benchmarks import common
from docs import headlines

SECTIONS = (
    "accuracy",
    "speed",
    "learners",
    "guarantees",
    "unrated",
    "small_shops",
    "ablation",
    "order_lists",
    "carts",
    "sequences",
    "floors",
    "refresh",
    "lift",
    "shop",
    "export",
    "server",
    "paper",
    "scale",
    "growth",
)


def run_section(section: str) -> bool:
    """In a process of its own, so that an error or a crash stops no other. Whether it finished."""
    start = time.perf_counter()
    try:
        common.in_own_process(common.publish_section, section)
    except Exception:
        traceback.print_exc()
        return False
    print(f"\n{section} took {(time.perf_counter() - start) / 60:.1f} minutes", flush=True)
    return True


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("sections", nargs="*", help=f"of {', '.join(SECTIONS)}; default: all")
    sections = parser.parse_args().sections or SECTIONS
    if unknown := set(sections) - set(SECTIONS):
        parser.error(f"there is no section {', '.join(unknown)}")
    if not common.DATA.is_dir():
        parser.error(f"the data sets are not in {common.DATA}; set CFGRAPH_DATA to their folder")
    failed = [section for section in sections if not run_section(section)]
    headlines.write()
    if failed:
        sys.exit(f"Failed, so some of their tables are as they were: {' '.join(failed)}")


if __name__ == "__main__":
    main()
