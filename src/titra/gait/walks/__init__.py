"""Reading walks: files, groups, cleaning, and simulated walkers."""
