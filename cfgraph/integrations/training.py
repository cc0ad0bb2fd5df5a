"""Fitting for a host library."""

from cfgraph.base.errors import counted
from cfgraph.base.notices import muted, notice
from cfgraph.model.engine import Engine
from cfgraph.model.fit.declared import FitOptions
from cfgraph.model.fit.fit import FitInputs, note_plugins, train
from cfgraph.model.fit.job import EVERYTHING, Purpose


def train_for_host(inputs: FitInputs, options: FitOptions, purpose: Purpose = EVERYTHING) -> Engine:
    """It says what it left out and which plugins it used.

    A fit's other notices advise options that an adapter does not have.
    """
    with muted():
        model = train(inputs, options, purpose)
    reading = model.ratings.reading
    left_out = [f"{counted(count, 'row')} {why}" for why, count in reading["skipped"].items()]
    if model.feedback.is_explicit and reading["repeated_pairs"]:
        repeats = counted(reading["repeated_pairs"], "rating")
        left_out.append(f"{repeats} that the same user later replaced")
    if left_out:
        notice(f"The fit left out {'; '.join(left_out)}.")
    note_plugins(model)
    return Engine(model)
