"""Users' own ids in, and frames with those ids out."""
