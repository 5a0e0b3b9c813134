"""From tf to tfl: first the shapes that lowering would break up, then op by op."""
