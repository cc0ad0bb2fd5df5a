"""Intervals and bounds. The only place that assigns a status."""
