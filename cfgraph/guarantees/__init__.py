"""Runs learners to feed `bounds`. The only place that assigns a status."""
