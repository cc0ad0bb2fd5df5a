"""From histories to lists: signals, filters and the top N."""
