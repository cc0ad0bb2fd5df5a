"""Questions to a model, answered as frames, a batch of users at a time."""
