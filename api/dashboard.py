"""The dashboard's files. They hold no data, so they need no token: the page sends one to /v1."""

from pathlib import Path

from flask import Blueprint, Response, send_from_directory

from .access import needs

FOLDER = Path(__file__).with_name("static")
# With trusted types required and none made, the browser refuses to turn any string into markup.
POLICY = (
    "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'"
)

dashboard = Blueprint("dashboard", __name__)


@dashboard.get("/")
@dashboard.get("/static/<name>")
@needs(None)
def page(name: str = "index.html") -> Response:
    response = send_from_directory(FOLDER, name)
    response.headers["Content-Security-Policy"] = POLICY
    return response
