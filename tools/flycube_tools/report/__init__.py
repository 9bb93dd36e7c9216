"""A run's report: one HTML file that needs no network."""

from jinja2 import Environment, PackageLoader, StrictUndefined
from plotly.offline import get_plotlyjs
from rich.filesize import decimal

from flycube_tools.mission_file import mission_toml
from flycube_tools.report.figures import figures, node_label
from flycube_tools.result import RunResult
from flycube_tools.units import duration_text, energy_text


def render_report(result: RunResult) -> str:
    pages = Environment(
        loader=PackageLoader(__name__, "."), autoescape=True, undefined=StrictUndefined
    )
    pages.filters.update(
        duration=duration_text,
        energy=energy_text,
        size=decimal,
        percent="{:.1%}".format,
        node=lambda node_id: node_label(result.mission, node_id),
    )
    return pages.get_template("report.html.jinja").render(
        result=result,
        mission=result.mission,
        settings=mission_toml(result.mission),
        figures=figures(result),
        plotly_js=get_plotlyjs(),
    )
