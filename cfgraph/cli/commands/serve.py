"""The command `serve`."""

import gc
from typing import Annotated

from cfgraph.cli import options as o

_USUAL_THRESHOLD = gc.get_threshold()[0]


def serve(
    model: o.Model,
    *,
    host: Annotated[
        str,
        o.option("Default 127.0.0.1. Any other needs a token in CFGRAPH_TOKEN.", value="ADDRESS"),
    ] = "127.0.0.1",
    port: Annotated[int, o.option("Default 8000; 0 takes a free one.", value="N")] = 8000,
    workers: Annotated[int, o.option("Processes that answer. Default 1.", value="N")] = 1,
    allow_host: Annotated[
        list[str] | None,
        o.option("A host name that a proxy forwards. With a token, any is taken.", value="NAME"),
    ] = None,
    time_limit: Annotated[
        float, o.option("The CPU time that one request may use. Default 5.", value="SECONDS")
    ] = 5,
    store: Annotated[
        str | None,
        o.option(
            "Take events, item changes and users to forget, and log them in this SQLite file or "
            "PostgreSQL database.",
            value="PATH_OR_URL",
        ),
    ] = None,
    running: o.Running,
) -> None:
    """Answer over HTTP, and pick up the model file when it is replaced. Needs the extra `server`.

    Its page /docs describes the requests that it takes.

    \b
    Example:
      cfgraph serve shop.cfg --port 8000
    """
    from cfgraph.server.running import serve as run

    # `main` tunes the collector for a short life. Here garbage must go, and the imports need no
    # second look.
    gc.freeze()
    gc.set_threshold(_USUAL_THRESHOLD)
    run(
        model,
        host=host,
        port=port,
        workers=workers,
        threads=running.threads,
        plugin=running.plugin or (),
        allow_host=allow_host or (),
        time_limit=time_limit,
        store=store,
    )
