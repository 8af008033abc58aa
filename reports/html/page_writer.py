"""Render the Jinja templates to HTML files."""

import base64
from functools import cache
from pathlib import Path
from typing import Any

import jinja2

from tissuebench.reports.figures.maps import MapImage, encode_image
from tissuebench.reports.inputs import RunData
from tissuebench.reports.leaderboard_text import list_caveats

TEMPLATE_DIRECTORY = Path(__file__).parent / "templates"


class PageWriter:
    """Writes pages that share a header and a footer.

    Args:
        directory: The report's directory.
        run: Provides the caveats and the footer.
        sample_paths: The path of each sample's page, relative to `directory`, by sample name.
    """

    def __init__(self, directory: Path, run: RunData, sample_paths: dict[str, str]) -> None:
        self.directory = directory
        self.sample_paths = sample_paths
        self._common_variables = {"manifest": run.manifest, "caveats": list_caveats(run), "sample_paths": sample_paths}

    def write_page(self, template_name: str, path: str, **variables: Any) -> None:
        """Render the template `template_name` with `variables`, to `path` relative to the report's directory."""
        template = _get_environment().get_template(template_name)
        content = template.render(root="../" * path.count("/"), **self._common_variables, **variables)
        (self.directory / path).write_text(content, "utf-8")


def format_data_url(content: bytes, image_format: str) -> str:
    """Return a URL that holds `content`, an image in the format "png" or "jpeg"."""
    return f"data:image/{image_format};base64,{base64.b64encode(content).decode()}"


@cache
def _get_environment() -> jinja2.Environment:
    """It is shared, so that a process compiles each template once."""
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(TEMPLATE_DIRECTORY),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
    )
    environment.filters["data_url"] = _format_map_url
    return environment


def _format_map_url(map_image: MapImage) -> str:
    return format_data_url(encode_image(map_image.pixels, map_image.image_format), map_image.image_format)
