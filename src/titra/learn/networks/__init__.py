"""The learners that train networks in JAX."""
