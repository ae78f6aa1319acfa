"""The models that an estimate needs. Each patient's predictions come from fits to other patients."""
