"""Creation and encoding of figures. pyplot is avoided, since it would change the caller's global plotting state."""

import base64
import io

from matplotlib.figure import Figure

from reid.utils.text import escape_control_characters

BLUE, ORANGE = "#1f6fb2", "#d9730d"


def create_figure(width: float, height: float) -> Figure:
    """Return an empty figure of `width` x `height` inches."""
    return Figure((width, height), dpi=110, layout="constrained")


def encode_png(figure: Figure) -> bytes:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", bbox_inches="tight")
    return buffer.getvalue()


def encode_pdf(figure: Figure) -> bytes:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="pdf", bbox_inches="tight", metadata={"CreationDate": None})
    return buffer.getvalue()


def escape_label(text: str) -> str:
    """Return a user's `text` in a form that matplotlib draws literally, and never parses as mathematics."""
    return escape_control_characters(text).replace("$", r"\$")


def to_data_url(content: bytes, image_format: str = "png") -> str:
    """Return a data URL for `content`, an encoded image in `image_format`."""
    return f"data:image/{image_format};base64,{base64.b64encode(content).decode()}"
