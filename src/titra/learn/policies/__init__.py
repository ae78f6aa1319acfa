"""A policy in use: its advice, its file, and where it applies."""
