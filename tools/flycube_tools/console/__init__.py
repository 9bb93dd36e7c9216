"""`flycube console`: the station, its archive and the web server in one process."""
