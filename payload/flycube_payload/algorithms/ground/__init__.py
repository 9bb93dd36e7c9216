"""What the algorithms over ground passes share. All stations together are their server."""
