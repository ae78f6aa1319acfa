"""Where events come from: MIMIC, MEDS or a user's own files."""
