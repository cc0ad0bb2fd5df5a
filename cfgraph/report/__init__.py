"""One self-contained page for someone deciding whether to ship."""
