"""What the auditors' calls take."""

from typing import get_args

from marshmallow import Schema, fields, validate

from ..audit.sharing import Level
from ..audit.tables import MEDIA_TYPES
from .schemas import FollowQuery, _moment, _text, _time

TENANT = {"description": "Namespaces, or a label selector"}


class ExportQuery(FollowQuery):
    format = fields.String(validate=validate.OneOf([*MEDIA_TYPES]))
    since = _moment()
    until = _moment(end=True)


class PeriodQuery(Schema):
    since = _time()
    until = _time(end=True)


class SeparationQuery(PeriodQuery):
    a = _text(required=True, metadata=TENANT)
    b = _text(required=True, metadata=TENANT)
    level = fields.String(validate=validate.OneOf(get_args(Level)))
    decisions_only = fields.Boolean()


class UsageQuery(PeriodQuery):
    label = _text()
