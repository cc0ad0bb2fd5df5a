"""The members of a learner's kernel class among which the Rademacher bound chooses."""

import numpy as np

from cfgraph.base.arrays import Floats
from cfgraph.base.errors import PluginError
from cfgraph.bounds.formulas.customers import Customer, complexities
from cfgraph.bounds.proved.refitting import Refitter
from cfgraph.learners.predict.trained import copied
from cfgraph.plugin import Kernel, Task

# A smoother member pays less for its complexity, and more for its distance from what is served.
_RIDGE_MULTIPLES = 2.0 ** np.arange(10)
_PRODUCTS = 6  # with the kernel. Heavy ridges converge in a few, and any α is valid


def measure_customer(refitter: Refitter, served: Floats) -> Customer | None:
    """The prior, and ridge regression at several multiples of the ridge. None without a kernel."""
    learner = refitter.trained.learner
    task = refitter.task
    m = len(task.rated)
    with learner.blamed("running kernel_and_ridge()"):
        declared = learner.kernel_and_ridge(copied(task), refitter.trained.state)
        if declared is None:
            return None
        kernel, ridge = declared
        diagonal = np.asarray(kernel.diagonal(task.targets.copy()), float)
        basis, images = _krylov_basis(kernel, copied(task))
        small = basis @ images[:, :m].T
        is_valid = np.isfinite(images).all() and np.isfinite(diagonal).all()
        is_valid = is_valid and diagonal.shape == task.targets.shape and diagonal.min() >= 0
        is_valid = is_valid and 0 < ridge < np.inf
    if not is_valid:
        raise PluginError(
            f"The learner '{learner.name}' must return a finite, positive semi-definite kernel and "
            "a positive ridge from kernel_and_ridge()."
        )

    # α = coefficients @ basis solves (K + ridge . I) α = residuals within the basis's span.
    values, vectors = np.linalg.eigh(small)
    pull = (basis @ task.residuals) @ vectors
    coefficients = (pull / (values.clip(0) + ridge * _RIDGE_MULTIPLES[:, None])) @ vectors.T
    coefficients = np.vstack([coefficients, np.zeros(len(basis))])
    shifts = coefficients @ images
    squared_norms = np.einsum("ij,ij->i", coefficients @ basis, shifts[:, :m])
    members = refitter.scale.clip(refitter.prior + shifts)
    return Customer(
        prior_losses=np.abs(task.residuals),
        unrated=len(served),
        training_losses=np.abs(members[:, :m] - task.ratings).mean(axis=1),
        complexities=complexities(squared_norms, diagonal, m),
        distances=np.abs(members[:, m:] - served).mean(axis=1),
    )


def _krylov_basis(kernel: Kernel, task: Task) -> tuple[Floats, Floats]:
    """Orthonormal rows that span t, Kt, K²t … on S, and K times each of them on all the targets.

    One such basis serves every ridge, and needs no m × m block of the kernel (Lanczos).
    """
    m = len(task.rated)
    basis = np.zeros((0, m))
    direction = task.residuals
    for _ in range(min(m, _PRODUCTS)):
        rest = direction - (basis @ direction) @ basis
        length = np.linalg.norm(rest)
        if not length > 1e-6 * np.linalg.norm(direction):
            break
        basis = np.vstack([basis, rest / length])
        direction = kernel.apply(task.rated, basis[-1].copy(), task.rated)
    return basis, kernel.apply_each(task.rated, basis.copy(), task.targets)
