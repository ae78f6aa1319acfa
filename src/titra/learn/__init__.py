"""Policies and the ways to learn them."""
