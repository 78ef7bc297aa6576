"""Rendering of the HTML templates in this package."""

from jinja2 import Environment, PackageLoader, StrictUndefined

from reid.utils.text import format_count


def render_template(template_name: str, /, **values: object) -> str:
    """Return the template `template_name` filled with `values`, which are escaped as HTML."""
    environment = Environment(loader=PackageLoader("reid.report", "."), autoescape=True, undefined=StrictUndefined)
    environment.filters["count_of"] = format_count
    return environment.get_template(template_name).render(values)
