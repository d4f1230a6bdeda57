"""`view`, in a real browser."""

import http.client
import io
import json
import signal
import threading
from urllib.parse import urlsplit

import numpy as np
import psutil
import pytest
from PIL import Image
from selenium.webdriver import ActionChains
from selenium.webdriver.common.actions.wheel_input import ScrollOrigin
from selenium.webdriver.support.select import Select

import bigtsne
from support import blobs, spawn, wait_until

KINDS = blobs(600)[1]
DEEP = """const all = (root) => [...root.querySelectorAll('*')]
    .flatMap(e => [e, ...(e.shadowRoot ? all(e.shadowRoot) : [])]);
return all(document).find(e => e.matches(arguments[0]))"""


@pytest.fixture(scope="module")
def server(odd_run):
    with spawn("view", odd_run.path, "--labels", "c0") as process:
        process.address = process.stdout.readline().strip()
        yield process
        process.send_signal(signal.SIGINT)
        assert process.wait(10) == 0


def get(address, path):
    connection = http.client.HTTPConnection(urlsplit(address).netloc, timeout=20)
    connection.request("GET", path if path.startswith("/") else urlsplit(address).path + path)
    with connection.getresponse() as reply:
        return reply.status, reply.read()


class Page:
    def __init__(self, browser, address):
        self.browser = browser
        browser.get(address)
        self.map = self["map"]
        wait_until(lambda: self.map.get_attribute("data-bounds"), 30)

    def __getitem__(self, name):
        return self.browser.find_element("id", name)

    def bounds(self):
        return np.array(self.map.get_attribute("data-bounds").split(","), float)

    def pixel(self, point):
        """From the map's top left corner."""
        left, right, _, top = self.bounds()
        return (
            np.round(np.array([point[0] - left, top - point[1]]) / (right - left) * self.width()).astype(int).tolist()
        )

    def width(self):
        return self.browser.execute_script(DEEP, ".bk-Canvas").size["width"] - 30  # less the toolbar

    def at(self, point, actions=None):
        (x, y), size = self.pixel(point), self.map.size
        return (actions or ActionChains(self.browser, 0)).move_to_element_with_offset(
            self.map, x - size["width"] // 2, y - size["height"] // 2
        )

    def inked(self, point):
        return min(Image.open(io.BytesIO(self.map.screenshot_as_png)).getpixel(tuple(self.pixel(point)))[:3]) < 200


def test_it_is_on_loopback_behind_a_token_and_serves_no_files(server):
    sockets = [one.laddr.ip for one in psutil.Process(server.pid).net_connections() if one.status == "LISTEN"]
    assert sockets == ["127.0.0.1"] and get(server.address, "about")[0] == 200
    assert {get(server.address, path)[0] for path in ("/", "/about", "/wrong/about", "/%C3%A9/app.js")} == {403}
    assert {get(server.address, path)[0] for path in ("../zarr.json", "zarr.json", "server.py", "%2e%2e/x")} == {404}
    bad = (
        "image?bounds=0,1,0,1&size=99999,9",
        "image?bounds=nan,1,0,1&size=9,9",
        "legend?label=7",
        "find",
        "count?corners=1",
    )
    assert {get(server.address, path)[0] for path in bad} == {400}


def test_colour_hover_zoom_and_search(server, browser, odd_run):
    page, y = Page(browser, server.address), odd_run.embedding
    wait_until(lambda: page.inked(y[1]), 10)
    assert page["bar"].is_displayed()
    Select(page["label"]).select_by_visible_text("<b>kind</b>")
    lines = wait_until(lambda: browser.find_elements("css selector", "#legend span"), 10)
    assert len(lines) == 10 and {"<script>alert(1)</script>", "$\\frac{$", "_x", "细胞", "(missing)"} < {
        e.text for e in lines
    }
    wide = np.ptp(page.bounds()[:2])
    page["wanted"].send_keys("<img src=x onerror=alert(1)>\n")
    wait_until(lambda: np.allclose(page.bounds().reshape(2, 2).mean(1), y[1], atol=0.01), 10)
    for _ in range(7):
        ActionChains(browser).scroll_from_origin(ScrollOrigin.from_element(page.map, -15, 0), 0, -200).perform()
    wait_until(lambda: np.ptp(page.bounds()[:2]) < wide / 12 and page.inked(y[1]), 10)
    page.at(y[1]).perform()
    assert wait_until(lambda: page["tip"].text, 10).startswith("<img src=x onerror=alert(1)>\nc0: ")
    before = page.bounds()
    ActionChains(browser).drag_and_drop_by_offset(page.map, 200, 0).perform()
    wait_until(lambda: page.bounds()[0] < before[0] - np.ptp(before[:2]) / 10, 10)
    browser.execute_script(DEEP, ".bk-tool-icon-reset").click()
    wait_until(lambda: np.isclose(np.ptp(page.bounds()[:2]), wide), 10)
    fetched = browser.execute_script("return performance.getEntriesByType('resource').map(entry => entry.name)")
    assert all(name.startswith(server.address) for name in fetched)
    assert [entry for entry in browser.get_log("browser") if entry["level"] == "SEVERE"] == []


@pytest.mark.parametrize("tool", ["box", "lasso"])
def test_select_and_download(tmp_path, server, browser, odd_run, tool):
    browser.execute_cdp_cmd("Browser.setDownloadBehavior", {"behavior": "allow", "downloadPath": str(tmp_path)})
    page, ours = Page(browser, server.address), KINDS == KINDS[0]
    (left, bottom), (right, top) = odd_run.embedding[ours].min(0) - 1, odd_run.embedding[ours].max(0) + 1
    browser.execute_script(DEEP, f".bk-tool-icon-{tool}-select").click()
    actions = page.at((left, top)).click_and_hold()
    for corner in [(right, top), (right, bottom), (left, bottom)][: 2 if tool == "box" else 3]:
        page.at(corner, actions)
    actions.release().perform()
    wait_until(lambda: page["selected"].text == f"{ours.sum()} rows selected.", 10)
    page["download"].click()
    wait_until((tmp_path / "ids.csv").exists, 10)
    assert (tmp_path / "ids.csv").read_text().splitlines() == ["id", "'=cmd()", *odd_run.ids[ours][1:]]


def test_rows_without_ids_skipped_rows_and_three_axes(tmp_path):
    x = blobs(200)[0]
    x[3] = np.nan
    run = bigtsne.run(x, tmp_path / "run", dims=3, bad_rows="skip", iterations=50)
    with run.viewer() as viewer:
        threading.Thread(target=viewer.serve_forever, daemon=True).start()
        found = [json.loads(get(viewer.address, f"find?axes=1,2&id={name}")[1]) for name in (7, 3, 200, "x")]
        everything = get(viewer.address, "ids.csv?corners=-1e9,-1e9,1e9,-1e9,0,1e9")[1].split()
        viewer.shutdown()
    assert found[0]["place"] == run.embedding[7, 1:].tolist() and found[1]["place"] is found[2] is found[3] is None
    assert len(everything) == 200 and b"3" not in everything
