"""Group rates for decisions that any system made."""
