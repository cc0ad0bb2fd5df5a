"""The frozen item graph: statistics, kernel, neighbours and spanning forest."""
