"""From recordings to a policy that they support, its verdict, and the experiment to run next."""
