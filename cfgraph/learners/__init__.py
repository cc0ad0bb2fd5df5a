"""The built-in learners: a plugin like anyone's."""

from cfgraph.learners.cm import CM
from cfgraph.learners.diffusion import Diffusion
from cfgraph.learners.gmf import GMF
from cfgraph.learners.laplacian import Laplacian
from cfgraph.learners.llreg import LLReg
from cfgraph.learners.ltr import LTR
from cfgraph.learners.mincut import Mincut
from cfgraph.learners.mst import MST
from cfgraph.plugin import Learner, hookimpl


@hookimpl
def cfgraph_learners() -> list[type[Learner]]:
    return [LTR, Laplacian, MST, CM, LLReg, GMF, Mincut, Diffusion]
