"""The guides' commands, on generated files of the shape that each describes."""

import re
import shlex

import numpy as np
import pandas as pd
import pytest
from sklearn.neighbors import kneighbors_graph

import bigtsne
from support import ROOT, an_anndata, blobs, cli, fcs_bytes, purity, save_anndata

X, LABELS = blobs(600, 60)


def single_cell(folder):
    adata = an_anndata(600, 60)
    adata.obsp["distances"] = kneighbors_graph(X, 14, mode="distance")
    save_anndata(adata, folder / "atlas.h5ad")


def cytometry(folder):
    (folder / "samples").mkdir()
    markers = {f"$P{n}S": marker for n, marker in enumerate(["CD3", "CD4", "CD8", "CD19"], 2)}
    for i, events in enumerate(np.split(X[:, :6] * 10, 3)):
        (folder / f"samples/{i}.fcs").write_bytes(
            fcs_bytes(events, ["FSC-A", "A", "B", "C", "D", "Time"], more=markers)
        )


def embeddings(folder):
    (folder / "embeddings").mkdir()
    frame = pd.DataFrame({"doc_id": np.arange(600), "topic": LABELS.astype(str), "vector": list(X)})
    for at in (0, 300):
        frame[at : at + 300].to_parquet(folder / f"embeddings/{at}.parquet", index=False)


@pytest.mark.parametrize("make", [single_cell, cytometry, embeddings])
def test_guide(tmp_path, make):
    make(tmp_path)
    guide = (ROOT / "docs/guides" / f"{make.__name__.replace('_', '-')}.md").read_text()
    for command in re.findall(r"^bigtsne (.*)", guide, re.MULTILINE):
        cli(*shlex.split(command), cwd=tmp_path)
    assert min(purity(bigtsne.open(run).embedding, LABELS) for run in (tmp_path / "runs").iterdir()) > 0.95
