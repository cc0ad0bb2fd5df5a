"""What learners, graph builders and bounds have in common: a name and typed settings."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from typing import Any, ClassVar, Self

from cfgraph.base.errors import CfgraphError, PluginError, printable
from cfgraph.base.settings import make_settings


@dataclass(frozen=True)
class _NoSettings:
    pass


class Component:
    name: ClassVar[str]
    Settings: ClassVar[Any] = _NoSettings

    def __init__(self, **settings: Any) -> None:
        self.settings: Any = make_settings(self.Settings, settings, f"'{self.name}'")

    def __repr__(self) -> str:
        settings = ", ".join(f"{key}={value!r}" for key, value in asdict(self.settings).items())
        return f"{type(self).__name__}({settings})"

    def with_settings(self, **changes: Any) -> Self:
        return type(self)(**asdict(self.settings) | changes)

    @contextmanager
    def blamed(self, doing: str) -> Iterator[None]:
        """Name this component in any error that its code raises."""
        try:
            yield
        except (CfgraphError, MemoryError):
            raise
        except Exception as error:
            raise PluginError(
                f"'{self.name}' failed while {doing}: {type(error).__name__}: {printable(error)}. "
                "Fix that plugin, or choose another."
            ) from error
