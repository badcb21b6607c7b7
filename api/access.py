"""Who is calling, and what each role may do."""

from collections.abc import Callable
from typing import Literal, TypeVar, get_args

from msgspec import Struct

Role = Literal["viewer", "auditor", "operator"]
ROLES: tuple[Role, ...] = get_args(Role)  # Each may do all that the ones before it may.
View = TypeVar("View", bound=Callable[..., object])


class Identity(Struct, frozen=True):
    """`actor` is what this caller's events are signed with."""

    actor: str
    role: Role

    def may(self, role: Role) -> bool:
        return ROLES.index(self.role) >= ROLES.index(role)


Authenticate = Callable[[str], Identity | None]


def needs(role: Role | None) -> Callable[[View], View]:
    """Mark a view with the least role that may call it, or None if it needs no token."""

    def mark(view: View) -> View:
        view.__dict__["role"] = role
        return view

    return mark


def role_for(view: Callable[..., object] | None, method: str) -> Role | None:
    """Unless a view is marked, reading it is for viewers and all else for operators."""
    role: Role = "viewer" if method in ("GET", "HEAD", "OPTIONS") or not view else "operator"
    return getattr(view, "role", role)
