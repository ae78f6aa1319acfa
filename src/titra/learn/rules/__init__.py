"""From features to the chances of actions. Each kind of rule brings its own storage and export."""
