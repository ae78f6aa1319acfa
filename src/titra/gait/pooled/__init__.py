"""The default method: one stochastic network for all walkers, who differ in pace, dopamine and noise."""
