"""The report: one HTML file that needs no other, and its tables and figures as files for a paper."""

import base64
import io
import shlex
from collections.abc import Iterable
from dataclasses import dataclass

from jinja2 import Environment, PackageLoader, StrictUndefined
from PIL import Image

from orchestrator.report.contrasts import exploratory_table, replicates_are, verdict_table
from orchestrator.report.figures.curves import curve_plots
from orchestrator.report.figures.differences import forest_plot
from orchestrator.report.figures.examples import example_plots
from orchestrator.report.figures.groups import groups
from orchestrator.report.figures.search import column_plots, page_plots
from orchestrator.report.figures.style import Plot, figure_style
from orchestrator.report.figures.tradeoffs import cost_plots, sweep_plot
from orchestrator.report.headline import headline
from orchestrator.report.method import compute_table, data_table, looks_table, machine_table, settings_tables
from orchestrator.report.remarks import remarks
from orchestrator.report.score_tables import class_table, results_table, robustness_table, seed_table, size_table
from orchestrator.report.search_files import search_files, winner_files
from orchestrator.report.search_tables import leaders_table, points_table, shown_searches, space_table
from orchestrator.report.search_words import values_text
from orchestrator.report.table_formats import FORMATS
from orchestrator.store.store import Store
from orchestrator.store.study_results import StudyResults

JPEG_QUALITY = 85


@dataclass(frozen=True)
class ShownPlot:
    name: str
    caption: str
    source: str  # a data URI


def render_report(store: Store, results: StudyResults) -> tuple[str, dict[str, bytes]]:
    """The page, and its attachments by their paths beside it."""
    conclusions, searches = results.conclusions, shown_searches(results)
    tables = [verdict_table(conclusions), exploratory_table(conclusions), *settings_tables(results)]
    tables += [make(results) for make in (results_table, seed_table, size_table, class_table, robustness_table)]
    tables += [make(results) for make in (data_table, machine_table, looks_table, compute_table)]
    tables += [make(search) for search in searches for make in (leaders_table, space_table, points_table)]
    tables = [table.on_synthetic_data() if results.study.synthetic else table for table in tables if table.rows]
    files = {f"tables/{own.name}.{kind}": write(own).encode() for own in tables for kind, write in FORMATS.items()}
    files |= search_files(results)

    def shown(plots: Iterable[Plot]) -> list[ShownPlot]:
        kept = []
        for plot in plots:
            rendered = plot.render("png", "pdf")
            files.update({f"figures/{plot.name}.{kind}": content for kind, content in rendered.items()})
            png = rendered["png"]
            source = _data_uri(_as_jpeg(png), "image/jpeg") if plot.photographic else _data_uri(png, "image/png")
            kept.append(ShownPlot(plot.name, plot.caption, source))
        return kept

    drawn = groups(results)
    with figure_style():
        plots = {
            "forest": shown(forest_plot(results)),
            "tradeoffs": shown(plot for group in drawn for make in (sweep_plot, cost_plots) for plot in make(group)),
            "curves": shown(plot for group in drawn for plot in curve_plots(group)),
            "examples": shown(plot for group in drawn for plot in example_plots(group, store)),
        }
        for search in searches:
            plots[search.file_name("search_columns")] = shown(column_plots(search))
            plots[search.file_name("search_pages")] = shown(page_plots(search))
    environment = Environment(
        loader=PackageLoader(__package__), autoescape=True, undefined=StrictUndefined, trim_blocks=True
    )
    page = environment.get_template("report.html").render(
        study=results.study,
        answer=headline(results),
        searches=searches,
        winners=winner_files(results),
        values_text=values_text,
        remarks=remarks(results),
        replicates=replicates_are(conclusions),
        timed=results.timing is not None,
        tables={table.name: table for table in tables},
        plots=plots,
        commands=[shlex.join(["python", "-m", "orchestrator.sweep", *command]) for command in results.log.commands],
        attachment=lambda path: _data_uri(files[path], "application/octet-stream"),
    )
    return page, files


def _as_jpeg(png: bytes) -> bytes:
    file = io.BytesIO()
    Image.open(io.BytesIO(png)).convert("RGB").save(file, "JPEG", quality=JPEG_QUALITY, subsampling=0)
    return file.getvalue()


def _data_uri(content: bytes, kind: str) -> str:
    return f"data:{kind};base64,{base64.b64encode(content).decode()}"
