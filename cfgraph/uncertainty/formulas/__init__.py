"""Pure functions from arrays to bounds. Nothing here knows a learner."""
