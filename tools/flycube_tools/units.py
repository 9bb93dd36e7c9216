"""Quantities as people read them."""


def duration_text(seconds: float) -> str:
    minutes, whole_s = divmod(round(seconds), 60)
    if minutes < 1:
        return f"{seconds:.3g} s"
    if minutes < 60:
        return f"{minutes} min {whole_s:02} s"
    hours, minutes = divmod(round(seconds / 60), 60)
    return f"{hours} h {minutes:02} min"


def energy_text(energy_wh: float) -> str:
    return f"{energy_wh * 1000:.3g} mWh" if energy_wh < 0.9995 else f"{energy_wh:,.2f} Wh"
