"""The parts of FedRings: who adds to whose sum, the sums themselves, and stand-ins for them."""
