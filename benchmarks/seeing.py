"""Seeing a map: plot, report, sweep and view. The runs are kept in the scratch folder."""

import argparse
import os
import shutil
import subprocess
import time
from pathlib import Path

import numpy as np

import bigtsne
import inputs
from measure import COMMAND, choose, command, timed

SMALL, LARGE = "warped-1000000", "warped-10000000"


def run_of(name: str) -> Path:
    out = inputs.SCRATCH / "maps" / f"seeing-{name}"
    if not (out / "embedding").exists():
        command("run", inputs.npy(name), "--out", out, *inputs.label_flags(name), "--quiet")
    return out


def plot(_: argparse.Namespace) -> None:
    from matplotlib.figure import Figure

    picture = inputs.SCRATCH / "maps/plot.png"
    for name in (SMALL, SMALL, LARGE):  # the first warms the font cache
        print("plot {}: {:.1f} s, {:.2f} GiB".format(name, *command("plot", run_of(name), picture)), flush=True)
    y, labels, figure = bigtsne.open(run_of(LARGE)).embedding, inputs.arrays(LARGE)[1], Figure((7, 7), 200)

    def scatter() -> None:
        figure.add_subplot().scatter(*y.T, c=labels, s=0.1, linewidths=0, cmap="tab10")
        figure.savefig(picture.with_name("scatter.png"))

    print(f"Matplotlib's scatter and savefig, {LARGE}: {timed(scatter)[0]:.1f} s")


def report(_: argparse.Namespace) -> None:
    seconds = command("report", run_of(SMALL), page := inputs.SCRATCH / "maps/report.html")[0]
    print(f"report: {seconds:.1f} s, {page.stat().st_size / 1e6:.1f} MB")


def sweep(_: argparse.Namespace) -> None:
    folder, values = inputs.blank("sweep"), (1, 2, 4)
    together = command("sweep", inputs.npy(SMALL), "--out", folder, "--exaggeration", "1,2,4", "-q")[0]
    for value in values:
        alone = command("run", inputs.npy(SMALL), "--out", own := inputs.blank("own"), "--exaggeration", value, "-q")[0]
        same = (
            bigtsne.open(own).embedding.tobytes() == bigtsne.open(folder / f"exaggeration-{value}").embedding.tobytes()
        )
        print(f"exaggeration {value}: its own run takes {alone:.1f} s; the same bytes: {same}")
    print(f"the sweep: {together:.1f} s")


def view(_: argparse.Namespace) -> None:
    from selenium import webdriver
    from selenium.webdriver.common.actions.wheel_input import ScrollOrigin

    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    for flag in [
        "headless",
        "disable-background-networking",
        "window-size=1300,900",
        *["no-sandbox"] * (os.geteuid() == 0),
    ]:
        options.add_argument(f"--{flag}")
    run = run_of(LARGE)
    with webdriver.Chrome(options, webdriver.ChromeService(shutil.which("chromedriver"))) as browser:

        def drawn(after: int = -1) -> int:
            while (count := int(browser.execute_script("return map.dataset.drawn ?? 0"))) <= after:
                time.sleep(0.01)
            return count

        begun = time.perf_counter()
        with subprocess.Popen([*COMMAND, "view", run], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as server:
            address, listening = server.stdout.readline().decode().strip(), time.perf_counter()
            browser.get(address)
            drawn(0)
            print(
                f"the server starts in {listening - begun:.2f} s; first picture {time.perf_counter() - listening:.2f}"
                " s later"
            )
            zooms, origin = [], ScrollOrigin.from_element(browser.find_element("id", "map"), -100, -100)
            for _ in range(10):
                time.sleep(0.7)
                before, wheel = drawn(), webdriver.ActionChains(browser, 0).scroll_from_origin(origin, 0, -300)
                zooms.append(timed(lambda b=before, w=wheel: (w.perform(), drawn(b)))[0])
            sizes = browser.execute_script(
                "return performance.getEntriesByType('resource').map(e => e.encodedBodySize)"
            )
            print(
                f"zooms: median {np.median(zooms):.2f} s, slowest {max(zooms):.2f} s; largest reply"
                f" {max(sizes) / 1e6:.1f} MB"
            )
            server.terminate()


if __name__ == "__main__":
    choose({"plot": plot, "report": report, "sweep": sweep, "view": view}, __doc__)
