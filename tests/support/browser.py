"""A real browser: the Chromium on PATH, kept off the network, and driven from a thread."""

import os
import shutil
from contextlib import contextmanager

import pytest
from twisted.internet.threads import deferToThread

_FLAGS = (
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--disable-dev-shm-usage",
    "--no-first-run",
    "--no-proxy-server",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost",
)


@contextmanager
def chromium(profile):
    from selenium import webdriver

    binary, driver = shutil.which("chromium"), shutil.which("chromedriver")
    if not (binary and driver):
        pytest.skip("needs chromium and chromedriver on PATH")
    options = webdriver.ChromeOptions()
    options.binary_location = binary
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    # As root, Chromium will not start with its own sandbox.
    as_root = ["--no-sandbox"] if os.geteuid() == 0 else []
    for flag in (*_FLAGS, *as_root, f"--user-data-dir={profile}"):
        options.add_argument(flag)
    # Given the driver's path, Selenium does not run its manager, which is what downloads.
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as running:
        yield Browser(running)


def _threaded(method):
    """The daemon is in this process, so the reactor must run while the browser waits for it."""
    return lambda *args, **kwargs: deferToThread(method, *args, **kwargs)


class Browser:
    """What a person does with a page. Controls go by the name that a screen reader would say."""

    def __init__(self, driver):
        self._driver = driver

    def _control(self, name):
        controls = self._driver.find_elements("css selector", _CONTROLS)
        names = self._driver.execute_script(_NAMES, controls)
        found = [each for each, said in zip(controls, names, strict=True) if said.startswith(name)]
        assert found, f"{name!r} is not among {names}"
        return found[0]

    @contextmanager
    def _leaving(self):
        from selenium.common import WebDriverException
        from selenium.webdriver.support.wait import WebDriverWait

        self._driver.execute_script("window.left = true")
        yield
        arrived = "return !window.left && document.readyState == 'complete'"
        WebDriverWait(self._driver, 60, 0.05, [WebDriverException]).until(
            lambda driver: driver.execute_script(arrived)
        )

    @_threaded
    def open(self, url):
        self._driver.get(url)

    @_threaded
    def click(self, name):
        """A link or button that leads to another page."""
        with self._leaving():
            self._control(name).click()

    @_threaded
    def fill(self, name, value):
        control = self._control(name)
        if isinstance(value, bool):
            if control.is_selected() != value:
                control.click()
        else:
            if control.tag_name != "select":
                control.clear()
            control.send_keys(value)

    @_threaded
    def reach_by_keyboard(self, name):
        """Tab to a control, each stop showing its focus, and press Enter."""
        for _ in range(100):
            self._driver.switch_to.active_element.send_keys("\ue004")
            focused = self._driver.switch_to.active_element
            assert focused.value_of_css_property("outline-style") != "none", focused.accessible_name
            if focused.accessible_name.startswith(name):
                with self._leaving():
                    return focused.send_keys("\ue007")
        raise AssertionError(f"Tab never reached {name!r}")

    @_threaded
    def text(self, selector="body"):
        return "\n".join(each.text for each in self._driver.find_elements("css selector", selector))

    @_threaded
    def evaluate(self, expression):
        return self._driver.execute_script(f"return {expression}")

    @_threaded
    def complaints(self):
        """What the browser has logged since last asked, such as a breach of the page's policy."""
        return [entry["message"] for entry in self._driver.get_log("browser")]

    @_threaded
    def emulate(self, width, height=900, scheme="light"):
        screen = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False}
        self._driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", screen)
        features = [{"name": "prefers-color-scheme", "value": scheme}]
        self._driver.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": features})

    @_threaded
    def photograph(self, path):
        self._driver.save_screenshot(str(path))


_CONTROLS = "a, button, select, input:not([type=hidden])"
_NAMES = """return arguments[0].map(
    each => (each.ariaLabel ?? (each.labels?.[0] ?? each).textContent).trim()
)"""
