"""Hiding rows, and replaying on the rest the very code that serves."""
