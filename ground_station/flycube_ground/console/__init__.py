"""The operator's web console and its HTTP API."""

API_VERSION = 1
# In the console's folder.
TOKEN_FILE = "token"
ADDRESS_FILE = "address"
