"""From ratings and options to a model: choosing settings, calibrating, updating."""
