"""The regressions, summaries and Bellman equations that learners and estimates are built from."""
