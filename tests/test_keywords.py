"""The typed keywords of the public functions are the declared options, no more and no fewer."""

import inspect
from typing import get_args, get_type_hints, is_typeddict

import pytest

import cfgraph
import cfgraph.plugin
from cfgraph.base.options import options_of
from cfgraph.data import keywords
from cfgraph.data.formats.options import FILE_OPTIONS, ReadOptions
from cfgraph.data.query import request
from cfgraph.data.query.request import EXTRAS, RULES, Request
from cfgraph.data.reading import inputs
from cfgraph.model.fit.declared import FitFiles, FitOptions
from cfgraph.model.fit.keywords import ExperimentKeywords

DECLARATIONS = (ReadOptions, Request, FitOptions, FitFiles)
NAMES = vars(inputs) | vars(request) | vars(cfgraph.plugin) | {"ReadOptions": ReadOptions}


def public_functions():
    exported = {name: getattr(cfgraph, name) for name in cfgraph.__all__}
    members = exported | vars(cfgraph.Recommender)
    return {
        name: member
        for name, member in members.items()
        if inspect.isfunction(member) and not name.startswith("_") and name != "set_params"
    }


def typed_keywords(function):
    """What a type checker sees behind `**options`."""
    written = inspect.unwrap(function)
    name = inspect.getfullargspec(written).varkw
    if name is None:
        return {}
    unpacked = get_args(written.__annotations__[name])
    assert unpacked and is_typeddict(unpacked[0]), f"**{name} hides its keywords"
    return get_type_hints(unpacked[0], localns=NAMES)


@pytest.mark.parametrize("name", public_functions())
def test_every_keyword_has_its_declared_type_and_shows_in_the_signature(name):
    function = public_functions()[name]
    declared = {}
    for kind in DECLARATIONS:
        hints = get_type_hints(kind, localns=NAMES)
        declared |= {option: hints[option] for option in options_of(kind)}
    for keyword, hint in typed_keywords(function).items():
        assert hint == declared[keyword]
        assert keyword in inspect.signature(function).parameters


def test_every_declared_option_is_a_typed_keyword():
    def keys(*kinds):
        return {key for kind in kinds for key in kind.__annotations__}

    assert keys(keywords.FileKeywords) == set(FILE_OPTIONS)
    assert keys(keywords.ReadKeywords) == set(options_of(ReadOptions))
    assert keys(keywords.RuleKeywords) == set(RULES)
    assert keys(keywords.RecommendKeywords) == {"history", *RULES, *EXTRAS}
    assert keys(keywords.RecommendKeywords, keywords.CertifyKeywords) == set(options_of(Request))
    fitting = {*options_of(FitOptions), *options_of(FitFiles), *options_of(ReadOptions)}
    assert keys(ExperimentKeywords) == fitting - {"learner"}


def test_the_constructor_documents_each_of_its_arguments():
    for name in inspect.signature(cfgraph.Recommender).parameters:
        assert f"  {name}: " in cfgraph.Recommender.__doc__
