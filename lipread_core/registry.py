"""Look up interchangeable components by name."""

from collections.abc import Iterator
from typing import Generic, TypeVar

from lipread_core.utils.errors import LipreadError

Component = TypeVar("Component")


class Registry(Generic[Component]):
    """The components of one kind.

    Args:
        kind: What the components are, such as "task". Error messages use it.
    """

    def __init__(self, kind: str) -> None:
        self.kind = kind
        self._components: dict[str, Component] = {}

    def register(self, name: str, component: Component) -> None:
        """Store `component` under `name`. It replaces an earlier one, as when a cell is rerun."""
        self._components[name] = component

    def get(self, name: str) -> Component:
        """Return the component called `name`.

        Raises:
            LipreadError: If no such component is registered.
        """
        if name not in self._components:
            raise LipreadError(
                f"There is no {self.kind} {name!r}: use one of {', '.join(self)}, or import the "
                "module that registers it."
            )
        return self._components[name]

    def __iter__(self) -> Iterator[str]:
        return iter(sorted(self._components))
