"""What every HTML page shares: Jinja's settings, and the colours in `theme.css`."""

from pathlib import Path

import jinja2

from gputally.common import palette


def page_templates(*folders: Path) -> jinja2.Environment:
    """The templates in these folders. Every value is escaped, and a name that is not defined is an error."""
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader([*folders, Path(__file__).parent]),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals["palette"] = palette
    return environment
