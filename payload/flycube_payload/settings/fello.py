"""Rounds around an edge satellite, and the laser terminals that they were designed for."""

from typing import TYPE_CHECKING, Literal

from pydantic import Field

from flycube_payload.errors import InputError
from flycube_payload.settings import Section

if TYPE_CHECKING:
    from flycube_payload.plan import Plan


class OpticalSettings(Section):
    snr: Literal["calibrated", "published"] = Field(
        default="calibrated",
        description="Scaled to reference_snr_db, or the paper's received power over noise.",
    )
    reference_snr_db: float = Field(
        default=22.5, ge=-50, le=100, description="For calibrated: at 2,600 km, perfectly pointed."
    )
    pointing_error_urad: float = Field(
        default=3.0, ge=0, le=100, description="The scale of each end's Rayleigh pointing error."
    )
    wavelength_nm: float = Field(default=1500.0, ge=200, le=20_000, description="Of the laser.")
    telescope_mm: float = Field(default=60.0, ge=1, le=2000, description="Diameter at each end.")
    bandwidth_ghz: float = Field(default=1.25, ge=1e-6, le=1000, description="Of the receiver.")
    tx_power_mw: float = Field(default=30.0, gt=0, le=1e6, description="For published: the output.")
    efficiency: float = Field(default=0.8, gt=0, le=1, description="For published: of each end.")
    responsivity_a_per_w: float = Field(
        default=0.6007, gt=0, le=100, description="For published: of the detector."
    )
    dark_current_na: float = Field(default=1.0, ge=0, description="For published: of the detector.")
    noise_temperature_k: float = Field(default=500.0, gt=0, description="For published.")
    load_ohm: float = Field(default=1000.0, gt=0, description="For published: the detector's load.")
    packet_bytes: int = Field(
        default=1500, ge=64, le=65_535, description="One wrong bit loses a packet of this size."
    )

    def check(self, plan: "Plan") -> None:
        if plan.orbits.profile != "optical":
            for key in self.model_dump(exclude_defaults=True):
                raise InputError(f'optical.{key} needs orbits.profile = "optical".')
            return
        needs = {
            'algorithm.name = "fello"': plan.algorithm.name == "fello",
            'orbits.source = "walker" or "elements"': plan.orbits.has_positions,
            'orbits.links = "all"': plan.orbits.links == "all",
            "a mission without data.new_tiles": plan.data.new_tiles is None,
        }
        for need, is_met in needs.items():
            if not is_met:
                raise InputError(f'orbits.profile = "optical" needs {need}.')


class FelloSettings(Section):
    mode: Literal["federated", "centralised", "alone"] = Field(
        default="federated",
        description="FELLO, or a baseline: the edge trains on its cluster's tiles, or on its own.",
    )
    cluster_by: Literal["distance", "snr"] = Field(
        default="distance", description="The test that a client's link to the edge must pass."
    )
    max_distance_km: float = Field(default=2600.0, gt=0, description="For distance.")
    min_snr_db: float = Field(default=20.0, ge=-100, le=200, description="For snr.")
    recluster_rounds: int = Field(
        default=1, ge=0, description="Admit newcomers once in so many rounds. 0: only at handovers."
    )
    recluster_below: float = Field(
        default=1.0,
        gt=0,
        le=1,
        description="And only if the cluster is down to this share of its formed size.",
    )
    round_period_s: float = Field(
        default=60.0, ge=1, description="In orbit, rounds start this far apart, or later."
    )

    def check(self, plan: "Plan") -> None:
        """Raise InputError if the plan's other settings do not suit FELLO."""
        changed, orbits = self.model_dump(exclude_defaults=True), plan.orbits
        if plan.algorithm.name != "fello":
            for key in changed:
                raise InputError(f'fello.{key} needs algorithm.name = "fello".')
            return
        needs = {
            "ground_station = false, as its station only picks the edge": not plan.ground_station,
            'training.learner = "sgd"': plan.training.learner == "sgd",
            "two satellites or more, as its edge does not train": plan.satellites > 1,
        }
        for need, is_met in needs.items():
            if not is_met:
                raise InputError(f'algorithm.name = "fello" needs {need}.')
        if self.cluster_by == "snr" and orbits.profile != "optical":
            raise InputError('fello.cluster_by = "snr" needs orbits.profile = "optical".')
        if not orbits.has_positions:
            for key in sorted(changed.keys() - {"mode"}):
                raise InputError(f'fello.{key} needs orbits.source = "walker" or "elements".')
        elif (hours := plan.algorithm.rounds * self.round_period_s / 3600) > orbits.hours:
            raise InputError(
                f"{plan.algorithm.rounds} rounds of fello.round_period_s take {hours:.3g} h. "
                f"Raise orbits.hours from {orbits.hours:g}."
            )
