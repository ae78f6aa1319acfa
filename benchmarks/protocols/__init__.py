"""Protocols against known truth, and beside lmtp."""
