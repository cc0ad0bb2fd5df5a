"""The command `learners`."""

from cfgraph.cli import options as o


def learners(*, output: o.Output) -> None:
    """The learners, graphs and plugin bounds, with the settings that --set takes.

    \b
    Example:
      cfgraph learners --format json
    """
    from cfgraph.cli import views
    from cfgraph.cli.catalogue import catalogue, catalogue_rows
    from cfgraph.cli.output import Sink

    entries = catalogue()
    Sink.of(output).document(entries, catalogue_rows(entries), lambda _: views.catalogue(entries))
