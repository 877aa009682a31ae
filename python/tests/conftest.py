import os

import pytest
import torch


def pytest_configure(config):
    os.environ.setdefault("GEOK_CACHE_DIR", str(config.rootpath / "build/python/cache"))
    os.environ.setdefault("HF_HUB_OFFLINE", "1")
    os.environ.setdefault("TRL_EXPERIMENTAL_SILENCE", "1")
    # TRL refuses one process with several GPUs.
    os.environ["CUDA_VISIBLE_DEVICES"] = os.environ.get("CUDA_VISIBLE_DEVICES", "0").split(",")[0]
    torch.set_num_threads(1)


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not torch.cuda.is_available():
        if os.environ.get("GEOK_REQUIRE_GPU") == "1":
            pytest.fail("GEOK_REQUIRE_GPU=1, but torch sees no GPU")
        pytest.skip("no GPU")
    torch.manual_seed(0)


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request):
    return request.param
