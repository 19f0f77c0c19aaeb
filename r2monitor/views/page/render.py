"""Fills the templates. Whatever a value holds, it comes out as text."""

import base64
import hashlib
import json
from functools import partial
from importlib.resources import files
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from r2monitor import __version__
from r2monitor.engine.findings import Level
from r2monitor.views import formats
from r2monitor.views.inputs import bin_name
from r2monitor.views.verdicts import is_much_lower
from r2monitor.views.words import episode_in_words, input_in_words, printable

_STYLE, _SCRIPT = (
    files(__package__).joinpath(f"templates/{name}").read_text(encoding="utf-8")
    for name in ("style.css", "page.js")
)


def _only(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"


# No request, and no style or script but our own. The one image is the tab's icon, which is inline.
POLICY = (
    f"default-src 'none'; style-src {_only(_STYLE)}; script-src {_only(_SCRIPT)}; img-src data:; "
    "base-uri 'none'; form-action 'self'"
)


def _visible(value: Any) -> Any:
    """Escaping leaves control characters, with which a name could reverse the text around it."""
    return printable(value) if type(value) is str and not value.isprintable() else value


_TEMPLATES = Environment(
    loader=PackageLoader(__package__),
    autoescape=True,
    finalize=_visible,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_TEMPLATES.globals.update(
    style=Markup(_STYLE),
    script=Markup(_SCRIPT),
    policy=POLICY,
    version=__version__,
    Level=Level,
    is_much_lower=is_much_lower,
)
_TEMPLATES.filters.update(
    {
        name: getattr(formats, name)
        for name in ("number", "signed", "score", "percent", "counted", "duration", "size", "utc")
    },
    in_words=episode_in_words,
    input_in_words=input_in_words,
    bin_name=bin_name,
    json=partial(json.dumps, ensure_ascii=False, separators=(",", ":")),
    whole="{:,}".format,
)


def render(template: str, **values: Any) -> bytes:
    return _TEMPLATES.get_template(template).render(values).encode()
