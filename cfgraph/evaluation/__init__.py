"""Measuring accuracy, and whether the bounds held, on hidden ratings."""
