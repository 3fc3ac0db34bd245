import os

import pytest
from hypothesis import settings

pytest_plugins = [
    f"{name}_fixtures" for name in ("s3", "install", "head", "cluster", "run", "format")
]

# The tests' models are tiny, and threads that wait for each other crawl on a busy machine.
os.environ["OMP_NUM_THREADS"] = "1"

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=50)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def private_machine(tmp_path_factory):
    """No test touches the user's cache or cloud account, or asks a model hub for anything."""
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith(("AWS_", "RAY_ADDRESS"))]:
            patch.delenv(name)
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        patch.setenv("HF_HUB_OFFLINE", "1")
        patch.setenv("INSULAB_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Under xdist, tests that share a costly fixture go to one process.

    The long ones go first, so that no core is left idle at the end.
    """
    items.sort(key=lambda item: item.path.parent.name not in ("cluster", "pipeline"))
    for item in items:
        shares = {"installed", "without_ray"} & set(item.fixturenames)
        group = "the finished run" if shares else item.path.stem
        item.add_marker(pytest.mark.xdist_group(group))
