"""One reader for each kind of signal file. Each gives a `Recording`, and reads no samples until asked."""
