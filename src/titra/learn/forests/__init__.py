"""Fitted Q iteration."""
