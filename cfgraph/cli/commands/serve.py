"""The command `serve`."""

from typing import Annotated

from cfgraph.cli import options as o


def serve(
    model: o.Model,
    *,
    host: Annotated[
        str,
        o.option("Default 127.0.0.1. Any other needs a token in CFGRAPH_TOKEN.", value="ADDRESS"),
    ] = "127.0.0.1",
    port: Annotated[int, o.option("Default 8000; 0 takes a free one.", value="N")] = 8000,
    workers: Annotated[int, o.option("Processes that answer. Default 1.", value="N")] = 1,
    running: o.Running,
) -> None:
    """Answer over HTTP, and pick up the model file when it is replaced. Needs the extra `server`.

    Its page /docs describes the requests that it takes.

    \b
    Example:
      cfgraph serve shop.cfg --port 8000
    """
    from cfgraph.server.running import serve as run

    run(
        model,
        host=host,
        port=port,
        workers=workers,
        threads=running.threads,
        plugin=running.plugin or (),
    )
