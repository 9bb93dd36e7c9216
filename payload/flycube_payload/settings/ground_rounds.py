"""Rounds over ground passes."""

from flycube_payload.settings import Section


class GroundRoundSettings(Section):
    pass
