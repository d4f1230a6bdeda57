"""Keeping a map current: project and update."""

import argparse
import subprocess

import numpy as np
from scipy.spatial import cKDTree
from scipy.spatial.distance import pdist

import bigtsne
import inputs
from measure import choose, command, timed
from score import Judge, held_out_accuracy, worse

OPENTSNE = """
import sys, time, numpy as np, openTSNE
x = np.load(sys.argv[1])
fitted = openTSNE.TSNE(n_jobs=-1, random_state=0).fit(x[:60000])
begun = time.perf_counter()
new = fitted.transform(x[60000:])
print(time.perf_counter() - begun)
np.save(sys.argv[2], np.vstack([fitted, new]))
"""


def project(args: argparse.Namespace) -> None:
    (x, labels), theirs = inputs.arrays("fashion-70000"), inputs.blank("opentsne").with_suffix(".npy")
    run = bigtsne.run(x[:60000], inputs.blank("old"))
    run.project(x[-10:])
    seconds, y = timed(lambda: run.project(x[60000:]))
    peer = float(subprocess.check_output([args.python, "-c", OPENTSNE, inputs.npy("fashion-70000"), theirs]))
    for name, time, both in (("bigtsne", seconds, np.vstack([run.embedding, y])), ("openTSNE", peer, np.load(theirs))):
        accuracy = held_out_accuracy(both[:60000], labels[:60000], both[60000:], labels[60000:])
        print(f"{name}: {time:.2f} s, ratio {time / seconds:.0f}, accuracy {accuracy:.3f}")


def million(_: argparse.Namespace) -> None:
    x, folder = inputs.arrays("warped-10000000")[0], inputs.blank("million")
    folder.mkdir()
    spans = {"old": (0, 1), "today": (0, 1.01), "1M": (1, 2), "3M": (1, 4)}
    for name, (begin, end) in spans.items():
        np.save(folder / f"{name}.npy", x[int(begin * 1e6) : int(end * 1e6)])
    run = folder / "run"
    jobs = {"run": ("run", folder / "old.npy", "--out", run)}
    jobs |= {f"update, {n}": ("update", run, folder / f"{n}.npy", "--out", folder / n) for n in ("today", "old")}
    jobs |= {"refit": ("update", folder / "today", folder / "today.npy", "--out", folder / "refit", "--refit")}
    jobs |= {
        f"project {n}": ("project", run, folder / f"{n}.npy", "--out", folder / f"{n}-y.npy") for n in ("1M", "3M")
    }
    for name, words in jobs.items():
        print("{}: {:.1f} s, {:.2f} GiB".format(name, *command(*words, "--quiet")), flush=True)


def new_class(_: argparse.Namespace) -> None:
    x, labels = inputs.arrays("fashion-70000")
    fresh = bigtsne.run(x, inputs.blank("fresh")).embedding
    for kind in (1, 8, 9):
        y = bigtsne.update(bigtsne.run(x[labels != kind], inputs.blank("old")), x, inputs.blank("new")).embedding
        shares = [(labels[cKDTree(m).query(m[labels == kind], 11)[1][:, 1:]] == kind).mean() for m in (y, fresh)]
        print("class {}: update {:.3f}, fresh run {:.3f}".format(kind, *shares))


def month(_: argparse.Namespace) -> None:
    for name in ("fashion-70000", "warped-300000"):
        (x, labels), folder = inputs.arrays(name), inputs.blank("month")
        run = bigtsne.run(x[: int(len(x) / 1.01**30)], folder / "30")
        for left in reversed(range(30)):
            run = bigtsne.update(run, x[: int(len(x) / 1.01**left)], folder / str(left))
        refit, judge = bigtsne.update(run, x, folder / "refit", refit=True).embedding, Judge(x, labels)
        scores = {"updated": judge(run.embedding), "refit": judge(refit)}
        scores["fresh"] = judge(bigtsne.run(x, folder / "fresh").embedding)
        likeness = np.corrcoef(pdist(refit[:3000]), pdist(run.embedding[:3000]))[0, 1]
        print(
            name,
            *scores.items(),
            f"misses {worse(scores['refit'], scores['fresh'])}, correlation {likeness:.3f}",
            sep="\n",
        )


if __name__ == "__main__":
    choose({"project": project, "million": million, "new-class": new_class, "month": month}, __doc__)
