"""The method of Sarbaz et al. (2011): a network that memorises one walk, and a genetic search for the others."""
