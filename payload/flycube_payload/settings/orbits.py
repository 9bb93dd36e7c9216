"""Where the satellites and stations are, and what their radios can reach."""

from flycube_payload.settings import Section


class OrbitSettings(Section):
    pass
