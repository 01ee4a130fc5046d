"""Fills the templates in this folder, for a report's page and for a bill's."""

from pathlib import Path

from gputally.common.pages import page_templates
from gputally.common.text import printable
from gputally.reports.layers import label
from gputally.reports.wording import short_number


def render(template: str, **values: object) -> str:
    templates = page_templates(Path(__file__).parent)
    templates.filters |= {
        "printable": printable,
        "label": label,
        "short_number": short_number,
        "css_text": _css_text,
    }
    return templates.get_template(template).render(**values)


def _css_text(text: str) -> str:
    """Escape every letter, since nothing else is sure to stay text inside a style sheet."""
    return "".join(f"\\{ord(letter):x} " for letter in printable(text))
