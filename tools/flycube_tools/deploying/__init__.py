"""`flycube deploy`: puts the payload on the Pis of a bench file."""
