"""The tables of an ablation or a sweep in its run directory. Every other format is made from the JSON file."""

from pathlib import Path

from reid.config.loading import load_config
from reid.config.migrations import migrate_table_rows
from reid.report.ablation_table import AblationRow, format_csv, format_latex, format_markdown, make_table_cells
from reid.run.directory import read_run_record
from reid.run.file_names import CONFIG_FILE, REPORT_FILE, TABLE_NAMES
from reid.utils.files import read_json, write_bytes, write_text


def read_table(directory: Path, table_name: str) -> list[AblationRow]:
    """Return the stored rows of `table_name`, or none."""
    path = directory / f"{table_name}.json"
    if not path.exists():
        return []
    return migrate_table_rows(read_json(path), first_seed=load_config(directory / CONFIG_FILE).seed)


def write_table_outputs(directory: Path) -> None:
    """Write each table in `directory` as CSV, Markdown and LaTeX, its plot as PDF and PNG, and report.html."""
    from reid.report.ablation_plot import draw_table_plot  # matplotlib loads slowly
    from reid.report.drawing import encode_pdf, encode_png, to_data_url
    from reid.report.templates import render_template

    tables = {}
    for table_name in TABLE_NAMES:
        if rows := read_table(directory, table_name):
            for suffix, format_rows in (("csv", format_csv), ("md", format_markdown), ("tex", format_latex)):
                write_text(directory / f"{table_name}.{suffix}", format_rows(rows))
            figure = draw_table_plot(rows)
            write_bytes(directory / f"{table_name}.pdf", encode_pdf(figure))
            write_bytes(directory / f"{table_name}.png", png := encode_png(figure))
            tables[table_name] = make_table_cells(rows), to_data_url(png)
    command = read_run_record(directory)["inputs"]["command"]
    page = render_template("ablation_page.html", name=directory.resolve().name, command=command, tables=tables)
    write_text(directory / REPORT_FILE, page)
