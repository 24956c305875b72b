"""The libraries behind helpers. Each is imported at its first use, and some come with the extra `formats`."""

import importlib
import sys
from typing import Any

from .problems import Invalid

EXTRA = "formats"
MODULES = {
    "fromxml": ("xmltodict",),
    "toxml": ("xmltodict",),
    "feed": ("feedparser",),
    "css": ("lxml", "cssselect2"),
    "fromxlsx": ("openpyxl", "defusedxml"),
}
"""What each helper needs of the extra."""


def load(module: str) -> Any:
    if sys.modules.get(module):
        return importlib.import_module(module)  # waits, if another thread is still importing it
    importlib.invalidate_caches()  # a deploy may have installed it since this process started
    try:
        return importlib.import_module(module)
    except ImportError:
        advice = "'fuseway deploy' installs it or prints the command"
        raise Invalid(f"the library {module} is missing, so install the extra '{EXTRA}'; {advice}") from None
