"""`flycube sweep`: a grid of missions, its workers, and its table and report."""
