"""The drawing page as a user operates it."""

import numpy as np
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.common.actions.action_builder import ActionBuilder
from selenium.webdriver.common.actions.pointer_input import PointerInput
from selenium.webdriver.support.ui import Select

from tests.browsers import resize_viewport, wait_until
from tests.factories import read_sources

DESKTOP = (900, 640)
PORTRAIT_PHONE = (360, 740)

# `network.modes` says what happens to the requests with a path: see DrawingPage.set_network.
_NETWORK_SCRIPT = """
const send = window.fetch;
window.network = { modes: {}, held: [], requestCount: 0 };
window.fetch = async (url, options) => {
  const mode = network.modes[url.split("/")[1]];
  network.requestCount++;
  if (mode === "down") throw new TypeError("no connection");
  if (mode === "hang") await new Promise((_, reject) => options.signal.addEventListener("abort", reject));
  const response = await send(url, options);
  if (mode === "lose") throw new TypeError("connection reset");
  if (mode === "hold") await new Promise((resolve) => network.held.push(resolve));
  return response;
};"""


class DrawingPage:
    def __init__(self, browser, url, model=None, size=DESKTOP, directory=None):
        """Open the page with no stored state. `directory` is where the server collects drawings."""
        self.browser = browser
        self.directory = directory
        self.earlier_ids = {drawing.id for drawing in self._read_directory()}
        browser.get(f"{url}/page.css")
        browser.execute_script("sessionStorage.clear()")
        resize_viewport(browser, *size)
        browser.get(url)
        self._wait_for_load()
        if model:
            self.select_model(model)

    def reload(self):
        self.browser.refresh()
        self._wait_for_load()

    def _wait_for_load(self):
        self.wait_until(lambda: "load" not in self.get_text("message").lower())
        self.browser.execute_script(_NETWORK_SCRIPT)

    def find(self, element_id):
        return self.browser.find_element("id", element_id)

    def get_text(self, element_id):
        return self.find(element_id).text

    def get_label(self):
        return self.find("label").get_attribute("value")

    def get_stroke_count(self):
        return int(self.find("canvas").get_attribute("data-stroke-count"))

    def evaluate_pixels(self, expression):
        """Return a JavaScript `expression` of the canvas's `width` and its `pixels` as 32-bit ABGR values."""
        return self.browser.execute_script(f"""
            const canvas = document.getElementById("canvas");
            const {{ width, height }} = canvas;
            const pixels = new Uint32Array(canvas.getContext("2d").getImageData(0, 0, width, height).data.buffer);
            return {expression};""")

    def wait_until(self, condition):
        return wait_until(self.browser, condition)

    def wait_until_idle(self):
        """Wait for the reply to Save or Undo, and for the prediction of the strokes on the canvas."""
        self.wait_until(lambda: self.find("canvas").get_attribute("aria-busy") == "false")

    def wait_for_error(self, text):
        self.wait_until(lambda: text in self.get_text("error"))

    def click(self, *element_ids, wait=True):
        for element_id in element_ids:
            self.find(element_id).click()
            if wait:
                self.wait_until_idle()

    def type_text(self, element_id, text):
        """Replace the content of a text field."""
        self.find(element_id).send_keys(Keys.CONTROL, "a", Keys.NULL, text)

    def press_shortcut(self, key):
        ActionChains(self.browser).key_down(Keys.CONTROL).send_keys(key).key_up(Keys.CONTROL).perform()

    def select_model(self, name):
        Select(self.find("model")).select_by_visible_text(name)

    def play(self, word, wait=True):
        """Start a round in which the random word is `word`."""
        script = """const [word, done] = arguments;
            fetch("api/models").then((response) => response.json()).then((models) => {
              const { labels } = models.find(({ name }) => name === document.getElementById("model").value);
              window.Math.random = () => (labels.indexOf(word) + 0.5) / labels.length;
              done();
            });"""
        self.browser.execute_async_script(script, word)
        self.click("play", wait=wait)

    def draw_stroke(self, points, pointer="mouse", lift=True, pause_seconds=0, **pen_properties):
        """Draw through `points`, which are measured from the centre of the canvas."""
        box = self.find("canvas").rect
        centre = np.array([box["x"] + box["width"] / 2, box["y"] + box["height"] / 2])
        device = PointerInput(pointer, pointer)
        actions = ActionBuilder(self.browser, mouse=device, duration=0)
        for index, (x, y) in enumerate((centre + points).round().tolist()):
            device.create_pointer_move(0, x, y, "viewport", **pen_properties)
            if index == 0:
                device.create_pointer_down(button=0, **pen_properties)
                device.create_pause(pause_seconds)
        if lift:
            device.create_pointer_up(0)
        actions.perform()

    def draw_lines(self, *heights, wait=True):
        """Draw a horizontal line of 100 pixels at each height."""
        for y in heights:
            self.draw_stroke([(-50, y), (50, y)])
        if wait:
            self.wait_until_idle()

    def draw_ink(self, ink, pointer="mouse"):
        box = self.find("canvas").rect
        low = ink.points[:2].min(1)
        high = ink.points[:2].max(1)
        scale = 0.85 * min([box["width"], box["height"]] / (high - low))
        for stroke in ink.split_strokes():
            points = (stroke[:2].T - (low + high) / 2) * scale
            self.draw_stroke(points, pointer)
        self.wait_until_idle()

    def dispatch_pointer_events(self, *events):
        """Each event is [type, pointer type, pointer id, x, y]. WebDriver cannot hold a touch while a pen moves."""
        script = """const canvas = document.getElementById("canvas");
            canvas.setPointerCapture = () => {};
            for (const [type, pointerType, pointerId, clientX, clientY] of arguments) {
              canvas.dispatchEvent(new PointerEvent(`pointer${type}`, { pointerType, pointerId, clientX, clientY }));
            }"""
        self.browser.execute_script(script, *events)

    def set_network(self, **modes):
        """For the API paths named, fail ("down"), never answer ("hang"), "lose" or "hold" the reply, or work (None)."""
        self.browser.execute_script("Object.assign(network.modes, arguments[0])", modes)

    def release_reply(self):
        self.wait_until(lambda: self.browser.execute_script("return network.held.length"))
        self.browser.execute_script("network.held.shift()()")

    def read_saved(self):
        """Return the drawings that the server has saved since the page was opened."""
        return [drawing for drawing in self._read_directory() if drawing.id not in self.earlier_ids]

    def _read_directory(self):
        return read_sources(self.directory)[0] if self.directory and any(self.directory.iterdir()) else []

    def download(self):
        self.click("save")
        directory = self.browser.download_directory
        (path,) = self.wait_until(lambda: [path for path in directory.glob("*.ndjson") if path.stat().st_size])
        (drawing,), _ = read_sources(path)
        path.unlink()
        return drawing
