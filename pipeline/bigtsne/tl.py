"""A replacement for scanpy's `sc.tl.tsne`."""

from typing import Any

from bigtsne.errors import InputError
from bigtsne.estimator import TSNE

COMPONENTS = 50  # scanpy maps X itself up to this width, and principal components beyond


def _representation(adata: Any, n_pcs: int | None, use_rep: str | None) -> tuple[Any, int | None]:
    """(rows, principal components still to take), as scanpy chooses them."""
    if use_rep == "X" or (use_rep is None and (n_pcs == 0 or adata.n_vars <= COMPONENTS)):
        return adata.X, None
    if use_rep is None and "X_pca" not in adata.obsm:
        return adata.X, min(n_pcs or COMPONENTS, *adata.shape)
    name = use_rep or "X_pca"
    if name not in adata.obsm:
        raise InputError(
            f"use_rep is {name!r}; it must be 'X' or one of {', '.join(adata.obsm) or 'obsm, which is empty'}"
        )
    rows = adata.obsm[name]
    if n_pcs and n_pcs > rows.shape[1]:
        raise InputError(f"n_pcs is {n_pcs}, but {name} has {rows.shape[1]} columns")
    return getattr(rows, "iloc", rows)[:, : n_pcs or None], None


def tsne(
    adata: Any,
    n_pcs: int | None = None,
    *,
    use_rep: str | None = None,
    random_state: Any = 0,
    key_added: str | None = None,
    copy: bool = False,
    use_fast_tsne: bool = False,
    **parameters: Any,
) -> Any:
    """Put the map in `adata.obsm["X_tsne"]`, and its parameters in `adata.uns["tsne"]`.

    Other parameters, such as `perplexity`, `metric` and `n_jobs`, go to `TSNE`. `use_fast_tsne` has no effect.
    """
    adata = adata.copy() if copy else adata
    rows, pca = _representation(adata, n_pcs, use_rep)
    estimator = TSNE(**{"random_state": random_state, "pca": pca, **parameters})
    adata.obsm[key_added or "X_tsne"] = estimator.fit(rows).embedding_
    names = "perplexity", "early_exaggeration", "learning_rate", "n_jobs", "metric", "n_components"
    used = {"use_rep": use_rep, **{name: getattr(estimator, name) for name in names}}
    adata.uns[key_added or "tsne"] = {"params": {name: value for name, value in used.items() if value is not None}}
    return adata if copy else None
