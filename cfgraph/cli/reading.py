"""The flags for reading files. None means that one was not given."""

from typing import TYPE_CHECKING, Any

from cfgraph.cli.flags import flags_of
from cfgraph.data.formats.options import FILE_OPTIONS, MEANING_OPTIONS, ReadOptions

if TYPE_CHECKING:  # a class that is made at run time is no type to a checker
    Reading = Any
    Meaning = Any
else:
    Reading = flags_of(ReadOptions, FILE_OPTIONS)
    Meaning = flags_of(ReadOptions, MEANING_OPTIONS)
