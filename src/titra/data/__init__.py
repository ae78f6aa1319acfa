"""Tables in, Trajectories out: reading, the audit, splits and the encoding of states."""
