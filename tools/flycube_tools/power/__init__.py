"""`flycube power`: logs, profiles and budgets."""
