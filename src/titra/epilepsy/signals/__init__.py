"""From signal files to labelled frames: readers, events, features, faults and the seizure detector."""
