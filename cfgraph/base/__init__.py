"""What every layer needs: errors, notices, threads, settings and safe files."""
