"""The built-in learners: a plugin like anyone's."""

from cfgraph.learners.cuts.mincut import Mincut
from cfgraph.learners.cuts.mst import MST
from cfgraph.learners.diffusion.diffusion import Diffusion
from cfgraph.learners.laplacian.laplacian import Laplacian
from cfgraph.learners.laplacian.smoothing import CM, GMF, LLReg
from cfgraph.learners.ltr.ltr import LTR
from cfgraph.plugin import Learner, hookimpl


@hookimpl
def cfgraph_learners() -> list[type[Learner]]:
    return [LTR, Laplacian, MST, CM, LLReg, GMF, Mincut, Diffusion]
