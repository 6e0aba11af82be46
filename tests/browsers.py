"""Real browsers, which can reach nothing but loopback."""

import os
import shutil
from contextlib import contextmanager

import pytest
from selenium import webdriver
from selenium.webdriver.support.ui import WebDriverWait

CHROMIUM_FLAGS = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]
FIREFOX_BINARY = shutil.which("firefox") or shutil.which("firefox-esr")
HAS_FIREFOX = bool(FIREFOX_BINARY and shutil.which("geckodriver"))


@contextmanager
def open_chromium(download_directory=None):
    if not shutil.which("chromedriver"):
        pytest.skip("chromedriver is not installed")
    options = webdriver.ChromeOptions()
    for flag in CHROMIUM_FLAGS:
        options.add_argument(flag)
    if os.geteuid() == 0:
        options.add_argument("--no-sandbox")
    if download_directory:
        options.add_experimental_option("prefs", {"download.default_directory": str(download_directory)})
    with webdriver.Chrome(options, webdriver.ChromeService(shutil.which("chromedriver"))) as driver:
        yield driver


@contextmanager
def open_firefox(download_directory):
    options = webdriver.FirefoxOptions()
    options.binary_location = FIREFOX_BINARY
    options.add_argument("-headless")
    options.set_preference("browser.download.folderList", 2)
    options.set_preference("browser.download.dir", str(download_directory))
    options.set_preference("browser.download.alwaysOpenPanel", False)
    options.set_preference("network.dns.forceResolve", "127.0.0.1")
    with webdriver.Firefox(options, webdriver.FirefoxService(shutil.which("geckodriver"))) as driver:
        yield driver


def resize_viewport(browser, width, height):
    if browser.name == "firefox":  # its windows are at least 450 pixels wide, and have 85 pixels of toolbars
        browser.set_window_size(width, height + 85)
    else:
        metrics = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": min(width, height) < 500}
        browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", metrics)
    browser.execute_async_script("requestAnimationFrame(() => requestAnimationFrame(arguments[0]))")


def wait_until(browser, condition):
    """Return the first true value of `condition()`."""
    return WebDriverWait(browser, timeout=60, poll_frequency=0.02).until(lambda _: condition())
