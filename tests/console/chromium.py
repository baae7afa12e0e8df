"""The browser that the console is tested and measured in."""

import shutil

PATH = next(filter(None, map(shutil.which, ["chromium", "chromium-browser"])), None)

_UNWANTED_FEATURES = [
    # Parts of the window that nobody sees, and which cost more than the page does.
    "InitialWebUI,PreloadTopChromeWebUI,WebUIReloadButton",
    "WebUIOmniboxAimPopup,WebUIOmniboxFullPopup,WebUIOmniboxPopup",
    # This list replaces Playwright's, which turns these off too.
    "AimEnabled,LensOverlay,MediaRouter,NetworkTimeServiceQuerying,OptimizationHints",
    "AvoidUnnecessaryBeforeUnloadCheckSync,DestroyProfileOnBrowserClose",
    "HttpsUpgrades,PaintHolding,PreconnectToSearch",
]
FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    f"--disable-features={','.join(_UNWANTED_FEATURES)}",
    "--disable-gpu",
    "--disable-sync",
    "--disable-quic",
    "--no-first-run",
]


def launch(playwright):
    return playwright.chromium.launch(executable_path=PATH, args=FLAGS)
