"""Finding learners, graph builders and bounds, through pluggy."""

import dataclasses
import importlib.util
import os
import sys
import zlib
from collections.abc import Sequence
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any, TypeVar

import pluggy

from cfgraph.base.errors import PluginError, listed, printable, quoted
from cfgraph.base.memo import Lock
from cfgraph.base.notices import notice
from cfgraph.base.settings import Component
from cfgraph.base.spelling import either
from cfgraph.data.feedback import FEEDBACK
from cfgraph.graph.builders import ALSGraph, BM25Graph, RatingsGraph, TfidfGraph
from cfgraph.graph.view import PARTS
from cfgraph.learners.cuts.mincut import Mincut
from cfgraph.learners.cuts.mst import MST
from cfgraph.learners.diffusion.diffusion import Diffusion
from cfgraph.learners.laplacian.laplacian import Laplacian
from cfgraph.learners.laplacian.smoothing import CM, GMF, LLReg
from cfgraph.learners.ltr.ltr import LTR
from cfgraph.plugin import BoundMethod, Features, GraphBuilder, Learner, hooks

C = TypeVar("C", bound=Component)
T = TypeVar("T")

BUILT_IN = "built-in"
_LEARNERS = LTR, Laplacian, MST, CM, LLReg, GMF, Mincut, Diffusion
_GRAPH_BUILDERS = RatingsGraph, BM25Graph, TfidfGraph, ALSGraph
DEFAULT_GRAPH = "ratings"
_DEFAULT_LEARNERS = {"ratings": "ltr", "likes": "ltr", "interactions": "diffusion"}
ALIASES = {"kernel-ridge": "ltr"}  # of learners; a plugin that takes such a name keeps it

_KINDS: dict[type[Component], tuple[str, str]] = {
    Learner: ("cfgraph_learners", "learner"),
    GraphBuilder: ("cfgraph_graph_builders", "graph builder"),
    BoundMethod: ("cfgraph_bounds", "bound"),
    Features: ("cfgraph_features", "group of features"),
}
CORE_BOUNDS = (
    "stability",
    "selection-stability",
    "uniform-stability",
    "rademacher",
    "counting",
    "sequential",
    "calibrated",
    "asked",
)


class Registry:
    """Plugins load one by one, so that a broken one stops no other."""

    def __init__(self) -> None:
        self._lock = Lock()
        self._found: dict[type[Component], dict[str, tuple[Any, str]]] = {k: {} for k in _KINDS}
        self._replaceable: set[str] = set()
        self._installed_loaded = False
        self.problems: list[str] = []
        for plugin in (*_LEARNERS, *_GRAPH_BUILDERS):
            self.add(plugin, BUILT_IN)

    def _load_installed(self) -> None:
        with self._lock:
            if self._installed_loaded:
                return
            self._installed_loaded = True
            for point in sorted(entry_points(group="cfgraph"), key=lambda point: point.value):
                origin = f"{point.dist.name} ({point.value})" if point.dist else point.value
                try:
                    self.add(point.load(), origin)
                except (Exception, SystemExit) as error:
                    self.problems.append(str(_failure(origin, error)))
                    notice(f"{self.problems[-1]} It is ignored.")

    def add(self, plugin: Any, origin: str, replaceable: bool = False) -> None:
        """`plugin` is a class to register, or a module or object with hooks."""
        with self._lock:
            try:
                offers = _find_offers(plugin)
            except Exception as error:
                raise _failure(origin, error) from error
            if not offers:
                raise PluginError(
                    f"The plugin {origin} offers nothing. Define a Learner subclass with a `name`, "
                    "or mark a hook such as cfgraph_learners with @hookimpl."
                )
            for kind, component in offers:
                _validate(kind, component, origin)
                holder, owner = self._found[kind].get(component.name, (component, origin))
                if holder is not component and not (replaceable and owner in self._replaceable):
                    raise PluginError(
                        f"The {_KINDS[kind][1]} name {quoted(component.name)} of {origin} is "
                        f"already taken by {owner}. Rename one of them."
                    )
            for kind, component in offers:
                if self._found[kind].get(component.name, (None,))[0] is not component:
                    self._found[kind][component.name] = component, origin
            if replaceable:
                self._replaceable.add(origin)

    def all(self, kind: type[C]) -> dict[str, tuple[type[C], str]]:
        """Each class by name, with where it came from."""
        self._load_installed()
        return dict(self._found[kind])

    def find(self, kind: type[C], wanted: Any) -> type[C]:
        """By name, or a class as it is."""
        if isinstance(wanted, type):
            _validate(kind, wanted, wanted.__module__)
            return wanted
        name = str(wanted)
        if self._found[kind].get(name, (None, None))[1] != BUILT_IN:
            self._load_installed()
        if name not in self._found[kind] and issubclass(kind, Learner):
            name = ALIASES.get(name, name)
        if name not in self._found[kind]:
            loading = either(python="cfgraph.register", command="--plugin FILE")
            raise PluginError(
                f"There is no {_KINDS[kind][1]} named {quoted(name)}; there are "
                f"{listed(self._found[kind], 40)}. If it is a plugin, install it or load it with "
                f"{loading}." + "".join(f" {problem}" for problem in self.problems)
            )
        return self._found[kind][name][0]

    def describe_plugin(self, component: Component) -> str | None:
        """Its kind, name and origin, or None if it is built in."""
        kind = next(kind for kind in _KINDS if isinstance(component, kind))
        module = type(component).__module__
        if module.startswith("cfgraph."):  # not all of ours are registered
            return None
        holder, origin = self._found[kind].get(component.name, (None, None))
        if holder is not type(component):  # passed as a class
            origin = module
        return f"the {_KINDS[kind][1]} {quoted(component.name)} of {origin}"

    def is_built_in(self, component: Learner | GraphBuilder) -> bool:
        kind = Learner if isinstance(component, Learner) else GraphBuilder
        return self._found[kind].get(component.name) == (type(component), BUILT_IN)


def _failure(origin: str, error: BaseException) -> PluginError:
    if isinstance(error, PluginError):
        return error
    cause = printable(" ".join(str(error).split()))
    return PluginError(f"The plugin {origin} failed to load: {type(error).__name__}: {cause}.")


def _find_offers(plugin: Any) -> list[tuple[type[Component], Any]]:
    """A class offers itself, and a module without hooks the classes that it defines."""
    members = [getattr(plugin, name, None) for name in dir(plugin)]
    if isinstance(plugin, type) and issubclass(plugin, Component):
        classes = [plugin]
    elif any(hasattr(member, "cfgraph_impl") for member in members):
        return _call_hooks(plugin() if isinstance(plugin, type) else plugin)
    else:
        home = getattr(plugin, "__name__", None)
        classes = [c for c in members if isinstance(c, type) and c.__module__ == home]
        classes = [c for c in classes if hasattr(c, "name")]
    return [(kind, each) for kind in _KINDS for each in classes if issubclass(each, kind)]


def _call_hooks(plugin: Any) -> list[tuple[type[Component], Any]]:
    """Each plugin is called on its own, so that whatever it raises can be laid at its door."""
    manager = pluggy.PluginManager("cfgraph")
    manager.add_hookspecs(hooks)
    manager.register(plugin)
    manager.check_pending()
    return [
        (kind, component)
        for kind, (hook, _) in _KINDS.items()
        for result in getattr(manager.hook, hook)()
        for component in (result if isinstance(result, list | tuple) else [result])
    ]


def _validate(kind: type[Component], component: Any, origin: str) -> None:
    fault = None
    if not (isinstance(component, type) and issubclass(component, kind)):
        fault = f"is not a subclass of {kind.__name__}"
    elif not isinstance(name := getattr(component, "name", None), str) or name in ("", "auto"):
        fault = "needs a `name`"
    elif kind is BoundMethod and name in CORE_BOUNDS:
        fault = f"takes the name of the built-in bound '{name}'"
    elif not dataclasses.is_dataclass(component.Settings):
        fault = "has a `Settings` that is not a dataclass"
    elif issubclass(component, Features) and component.compute is Features.compute:
        fault = "does not implement `compute`"
    elif issubclass(component, Learner):
        if component.complete is Learner.complete:
            fault = "does not implement `complete`"
        elif not set(component.needs) <= PARTS:
            fault = f"may list only {listed(sorted(PARTS))} in `needs`"
        elif not set(component.feedback) <= set(FEEDBACK):
            fault = f"may list only {listed(FEEDBACK)} in `feedback`"
    if fault:
        what = quoted(getattr(component, "__name__", component))
        raise PluginError(f"{what} of the plugin {origin} {fault}.")


registry = Registry()


def default_learner(feedback: str) -> type[Learner]:
    return registry.find(Learner, _DEFAULT_LEARNERS[feedback])


def compared_learners(
    names: Sequence[Any], feedback: str, rivals: Sequence[str]
) -> list[type[Learner] | Learner]:
    """Those named, or "all". Without names: the default one, the `rivals` and any plugins."""
    usual = (_DEFAULT_LEARNERS[feedback], *rivals)
    if names and "all" not in names:
        named = (default_learner(feedback) if name == "auto" else name for name in names)
        found = (n if isinstance(n, Learner) else registry.find(Learner, n) for n in named)
        return list(dict.fromkeys(found))
    return [
        kind
        for name, (kind, origin) in registry.all(Learner).items()
        if feedback in kind.feedback and (names or origin != BUILT_IN or name in usual)
    ]


def register(plugin: T) -> T:
    """Add a learner, graph builder, bound or group of features for this process.

    Registering a name again replaces it, unless it is built in or installed.

    Args:
        plugin: A class, a module or object with hooks, or the path of a Python file.

    Returns:
        What was passed, so this works as a decorator.
    """
    loaded: Any = plugin
    origin = getattr(plugin, "__name__", type(plugin).__name__)
    if isinstance(plugin, str | os.PathLike):
        origin, loaded = printable(plugin), _import_file(Path(plugin))
    registry.all(Learner)  # installed plugins come first, so that a clash with one is reported
    registry.add(loaded, origin, replaceable=True)
    return plugin


def _import_file(path: Path) -> Any:
    name = f"cfgraph_file_{zlib.crc32(os.fsencode(path.resolve())):08x}"
    spec = importlib.util.spec_from_file_location(name, path)
    if spec is None or spec.loader is None or not path.is_file():
        raise PluginError(f"The plugin {printable(path)} is not a Python file. Check the path.")
    sys.modules[name] = module = importlib.util.module_from_spec(spec)
    try:
        spec.loader.exec_module(module)
    except (Exception, SystemExit) as error:
        del sys.modules[name]
        raise _failure(printable(path), error) from error
    return module
