"""The parts of FELLO: who is the edge and who its clients, and what passes between them."""
