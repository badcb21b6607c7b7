"""Every failure as an RFC 9457 problem."""

import json
from http import HTTPStatus

from flask import Response, current_app
from msgspec.structs import asdict
from werkzeug.exceptions import HTTPException, MethodNotAllowed

from ..store import errors
from .answers import Problem
from .parsing import MAX_BODY_BYTES
from .web import answer

STATUSES = {
    errors.Invalid: 422,
    errors.Pruned: 410,
    errors.NotFound: 404,
    errors.Refused: 409,
    errors.Unsafe: 409,
    errors.Stale: 409,
    errors.Busy: 503,
    errors.StorageFailed: 503,
}
CODES = {401: "unauthorized", 404: "not_found", 405: "wrong_method", 412: "stale", 413: "too_large"}
DETAILS = {
    404: "there is no such call; /openapi.json lists them",
    413: f"a body may be at most {MAX_BODY_BYTES // 2**20} MiB",
}


def ledger_problem(error: errors.LedgerError) -> Response:
    status = next((s for kind, s in STATUSES.items() if isinstance(error, kind)), 500)
    if isinstance(error, errors.PolicyFailed) and error.__cause__:
        current_app.logger.error("a policy failed", exc_info=error.__cause__)
    response = problem(status, error.code, str(error), error.numbers)
    if status == 503:
        response.headers["Retry-After"] = "1"
    return response


def http_problem(error: HTTPException) -> Response:
    status = error.code or 500
    code = CODES.get(status, error.name.lower().replace(" ", "_"))
    detail = DETAILS.get(status, error.description or "")
    if isinstance(error, MethodNotAllowed):
        methods = ", ".join(sorted({*(error.valid_methods or ())} - {"HEAD", "OPTIONS"}))
        detail = f"this path takes only {methods}; /openapi.json lists the calls"
    response = problem(status, code, detail, {})
    response.headers.extend(pair for pair in error.get_headers() if pair[0] != "Content-Type")
    return response


def problem(status: int, code: str, detail: str, numbers: dict[str, object]) -> Response:
    body = Problem("about:blank", HTTPStatus(status).phrase, status, code, detail, numbers)
    # The detail may quote input that is not even valid Unicode, which `json` can escape.
    return answer(
        json.dumps(asdict(body), default=str).encode(), status, "application/problem+json"
    )
