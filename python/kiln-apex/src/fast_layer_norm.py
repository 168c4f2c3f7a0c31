"""Layer norm of rows of any width. The result has the type of `gamma`."""

from torch import Tensor

from _kiln_apex import norms


def ln_fwd(x: Tensor, gamma: Tensor, beta: Tensor, epsilon: float) -> list[Tensor]:
    return norms.layer_norm(x, gamma.shape, gamma, beta, epsilon, gamma.dtype)


def ln_bwd(
    dz: Tensor,
    x_or_z: Tensor,
    mu: Tensor | None,
    rsigma: Tensor,
    gamma: Tensor,
    beta: Tensor | None = None,
    memory_efficient: bool = False,
) -> list[Tensor | None]:
    """Returns dx, dgamma and dbeta, and then the partial sums of the last two, which here have one row."""
    dx, *sums = norms.layer_norm_backward(dz, x_or_z, memory_efficient, mu, rsigma, 1, gamma, beta)
    return [dx, *sums, *(it[None] for it in sums if it is not None)]
