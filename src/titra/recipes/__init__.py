"""Tables of decisions from raw events: recipes, the dictionary of concepts, and the sources that they read."""

from titra.data.provenance import Provenance
from titra.recipes.building import Built, build
from titra.recipes.listing import codes, concepts

__all__ = ["Built", "Provenance", "build", "codes", "concepts"]
