"""The fixed features of the closed-form learner."""

from flycube_payload.settings import Section


class FeatureSettings(Section):
    pass
