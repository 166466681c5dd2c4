"""The builds start as soon as the tests are known, and these tests come last, so that little time goes on waiting."""

import shutil
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import builds
import pytest

BUILDS = (builds.aarch64, builds.git_install, builds.lerobot_python, builds.archive)
started = {}


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config, items):
    here = Path(__file__).parent
    items.sort(key=lambda item: item.path.is_relative_to(here))
    for item in items:
        if item.path.is_relative_to(here):
            item.add_marker(pytest.mark.timeout(1500))
    if config.option.collectonly:
        return
    folder, pool = Path(tempfile.mkdtemp(prefix="linegate-packages-")), ThreadPoolExecutor(2)
    config.add_cleanup(lambda: (pool.shutdown(cancel_futures=True), shutil.rmtree(folder)))
    for build in BUILDS:
        if any(build.__name__ in item.fixturenames for item in items):
            (folder / build.__name__).mkdir()
            started[build.__name__] = pool.submit(build, folder / build.__name__)


def result_of(name):
    return pytest.fixture(scope="session", name=name)(lambda: started[name].result())


aarch64, git_install, lerobot_python, archive = (result_of(build.__name__) for build in BUILDS)
