"""What the readers return."""

from cfgraph.data.lines import Lines

__all__ = ["Lines"]
