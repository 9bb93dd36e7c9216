"""Each satellite's sunlight and forecast, from a mission's settings."""

from functools import partial

from flycube_hil.modelled.timing import BEACON_BYTES, Timing
from flycube_payload.orbits.world import World
from flycube_payload.power.forecast import Forecast
from flycube_payload.power.sunlight import Sunlight, sunlight_of
from flycube_tools.mission import Mission


def outlook(mission: Mission, world: World | None, satellite: int) -> tuple[Sunlight, Forecast]:
    sunlight = sunlight_of(satellite, mission.power, world)
    timing = Timing(mission.link.model_copy(update={"rate": world.home_rate} if world else {}))
    beacon_duty = timing.airtime_s(BEACON_BYTES, timing.home) / timing.beacon_period_s
    forecast = partial(Forecast, mission.power, mission.power_profile, sunlight)
    if mission.orbits.profile == "paper":
        return sunlight, forecast(0.0, mission.orbits.paper_transfer_s)
    return sunlight, forecast(beacon_duty)


def checked_outlooks(mission: Mission, world: World | None) -> dict[int, tuple[Sunlight, Forecast]]:
    """For each living satellite, and none if supply is unlimited. Refuses what cannot work."""
    if mission.power.generation_w is None:
        return {}
    outlooks = {
        n: outlook(mission, world, n) for n in mission.satellite_ids if n not in mission.dead
    }
    for _, forecast in outlooks.values():
        forecast.refuse_if_hopeless(0.0)
        forecast.refuse_a_low_start()
    return outlooks


def allowing_for_pauses(mission: Mission, world: World | None) -> Mission:
    """With timeouts that a healthy satellite meets even if it has to recharge first."""
    _, forecast = outlook(mission, world, 1)
    forecast.refuse_if_hopeless(0.0)
    timeouts = {"algorithm": "reply_timeout_s", "autoflsat": "patience_s"}
    sections = {}
    for name, key in timeouts.items():
        section = getattr(mission, name)
        longer_s = forecast.with_pauses_s(getattr(section, key))
        sections[name] = section.model_copy(update={key: longer_s})
    return mission.model_copy(update=sections)
