"""Users' own rules of treatment, from SQL or a function to what they would give on each row."""
