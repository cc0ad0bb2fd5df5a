"""The command `inspect`."""

from dataclasses import asdict

from cfgraph.cli import options as o


def inspect(source: o.Source, *, output: o.Output, meaning: o.Meaning, reading: o.Reading) -> None:
    """What a file holds and how it was read; for a model, its settings and graph.

    \b
    Example:
      cfgraph inspect sample_data/orders.csv
    """
    from cfgraph.cli import views
    from cfgraph.cli.output import Sink
    from cfgraph.cli.source import ModelSource
    from cfgraph.model.frames.summary import summary

    sink, sources = Sink.of(output, source), ModelSource(source, reading, meaning)
    if sources.is_saved:
        facts = summary(sources.model(other_files=False)) | asdict(sources.levels)
    else:
        facts = sources.inputs.read().summary()
    sink.document(facts, views.facts_frame(facts))
