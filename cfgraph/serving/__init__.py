"""From histories to tasks, scores and lists."""
