"""The general study: split, learn, choose, evaluate."""
