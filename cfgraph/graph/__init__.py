"""The immutable item graph: prior, kernel, neighbours and spanning forest."""
