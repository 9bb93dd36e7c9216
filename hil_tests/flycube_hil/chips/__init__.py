"""The chips of a FLyCube, at the level of their registers."""
