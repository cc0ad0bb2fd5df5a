"""Runs the benchmarks, and writes their tables into the manual and the README."""

import argparse
import importlib
import logging
import warnings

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
    "next_order",
    "carts",
    "sequences",
    "floors",
    "refresh",
    "lift",
    "shop",
    "export",
    "server",
    "approximations",
    "paper",
    "scale",
)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("sections", nargs="*", help=f"of {', '.join(SECTIONS)}; default: all")
    sections = parser.parse_args().sections or SECTIONS
    if unknown := set(sections) - set(SECTIONS):
        parser.error(f"there is no section {', '.join(unknown)}")
    if not common.DATA.is_dir():
        parser.error(f"the data sets are not in {common.DATA}; set CFGRAPH_DATA to their folder")
    logging.disable()
    warnings.simplefilter("ignore")
    for section in sections:
        for name, rows in importlib.import_module(f"benchmarks.{section}").run():
            common.publish(name, rows)
    headlines.write()


if __name__ == "__main__":
    main()
