"""How titra's estimates, intervals, verdicts and policies compare with known truth."""
