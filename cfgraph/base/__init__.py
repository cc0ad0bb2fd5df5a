"""What any program needs: errors, notices, threads, compiled loops, settings and atomic files.

It imports nothing else of cfgraph.
"""
