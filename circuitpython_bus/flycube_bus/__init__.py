"""What runs on a PyCubed board. Hosts import the protocol modules from here."""
