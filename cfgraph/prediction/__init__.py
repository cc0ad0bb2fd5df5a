"""A learner prepared on a graph, and one user's predicted ratings."""
