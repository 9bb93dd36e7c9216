"""Rounds among the planes, with no station."""

from flycube_payload.settings import Section


class AutoFLSatSettings(Section):
    pass
