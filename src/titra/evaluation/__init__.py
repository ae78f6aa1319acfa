"""What a policy would be worth: estimators, intervals and the verdict."""
