"""SNE, landmarks, parametric t-SNE and multiple maps. Pictures go to the scratch folder."""

import argparse

import numpy as np
import scipy.io
import scipy.sparse
from scipy.spatial import cKDTree

import bigtsne
import inputs
from bigtsne.descent.edges import normalised
from bigtsne.outputs import figure
from bigtsne.outputs.colours import colouring
from bigtsne.outputs.raster import axes_of
from bigtsne.store.labels import Labels
from measure import choose, command, timed
from score import held_out_accuracy


def accuracy(y: np.ndarray, labels: np.ndarray) -> float:
    """Of a vote of each row's 10 nearest others."""
    return float(np.mean([np.bincount(near).argmax() for near in labels[cKDTree(y).query(y, 11)[1][:, 1:]]] == labels))


def sne(_: argparse.Namespace) -> None:
    bigtsne.run(inputs.npy("digits"), inputs.blank("sne"), dof="inf", iterations=3)  # compiles
    digits, panels = inputs.arrays("digits")[1], []
    colours = colouring(len(digits), Labels("digit", digits, list("0123456789")))
    for name, dof in (("digits", "inf"), ("digits", 1), ("fashion-10000", "inf")):
        seconds, gib = command("run", inputs.npy(name), "--out", out := inputs.blank("sne"), "--dof", dof, "-q")
        run = bigtsne.open(out)
        scores = (
            f"recall {run.quality['recall']:.3f}, label accuracy {accuracy(run.embedding, inputs.arrays(name)[1]):.3f}"
        )
        print(f"{name}, dof {dof}: {seconds:.1f} s, {gib:.2f} GiB, {scores}")
        title = "t-SNE" if dof == 1 else "SNE (--dof inf)"
        panels += [figure.map_panel(axes_of(run.embedding), colours, title=title)] * (name == "digits")
    figure.save(figure.compose(panels, colours, 4.2, 150), inputs.SCRATCH / "maps/sne.png")


def landmarks(_: argparse.Namespace) -> None:
    x, labels = inputs.arrays("fashion-70000")
    for seed in range(10, 15):
        run = bigtsne.run(x, inputs.blank("landmarks"), landmarks=6000, seed=seed)
        ours, plain = run.embedding[run.landmarks], bigtsne.run(x[run.landmarks], inputs.blank("plain")).embedding
        print("walks {:.3f}, plain t-SNE {:.3f}".format(*(accuracy(y, labels[run.landmarks]) for y in (ours, plain))))
    for flags in (["--landmarks", 6000], []):
        measures = command("run", inputs.npy("warped-1000000"), "--out", inputs.blank("landmarks"), "-q", *flags)
        print("1M rows {}: {:.1f} s, {:.2f} GiB".format(flags, *measures))


def parametric(_: argparse.Namespace) -> None:
    x, labels = inputs.arrays("fashion-70000")
    run = bigtsne.run(x[:60000], inputs.blank("old"))
    maps = {"project": run.project(x), "PCA": x[:, :2]}
    for seed in (1, 2):
        seconds, model = timed(lambda seed=seed: bigtsne.ParametricTSNE(random_state=seed).fit(x[:60000]))
        maps[f"network, seed {seed}, trained in {seconds:.0f} s"] = model.transform(x)
    for name, y in maps.items():
        print(f"{name}: {held_out_accuracy(y[:60000], labels[:60000], y[60000:], labels[60000:]):.3f}")
    million = np.array(inputs.arrays("warped-1000000")[0])
    times = [timed(lambda place=place: place(million))[0] for place in (model.transform, run.project)]
    print("1M rows: transform {:.1f} s, project {:.1f} s".format(*times))


def multiple(args: argparse.Namespace) -> None:
    found = {name: scipy.io.loadmat(args.samples / f"{name}.mat") for name in ("association1000", "association5000")}
    papers = scipy.sparse.csr_array(scipy.io.loadmat(args.samples / "nips_1-22.mat")["documents"], dtype=float)
    together = (papers.T @ papers).tolil()
    together.setdiag(0)
    matrices = {name: one["P"] for name, one in found.items()} | {"nips": normalised(together.tocsr())}
    bigtsne.MultipleMapsTSNE(2, kind="similarities", max_iter=2).fit(matrices["association1000"])  # compiles
    for name, p in matrices.items():
        for maps in (1, 5):
            model = bigtsne.MultipleMapsTSNE(maps, kind="similarities", random_state=0)
            seconds = timed(lambda model=model, p=p: model.fit(p))[0]
            print(
                f"{name}, {p.shape[0]:,} rows, {maps} maps: {seconds:.1f} s, KL {model.kl_divergence_:.3f}, recall"
                f" {model.recall_:.3f}"
            )
        if name == "association5000":
            words = [str(word[0]).lower() for word in found[name]["words"].ravel()]
            for word in {"tie", "bat", "bank", "spring", "pitcher", "bark"} & set(words):
                model.plot(inputs.SCRATCH / f"maps/{word}.png", words, around=word, min_weight=0.2, size=4.2)


if __name__ == "__main__":
    choose({"sne": sne, "landmarks": landmarks, "parametric": parametric, "multiple": multiple}, __doc__)
