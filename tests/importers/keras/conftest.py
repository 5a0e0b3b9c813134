import functools

import pytest

from support.keras_models import check_cases


@pytest.fixture(params=["keras", "tf_keras"])
def keras(request):
    """Keras 3, and then Keras 2."""
    return pytest.importorskip(request.param)


@pytest.fixture
def is_keras3(keras):
    return keras.__name__ == "keras"


@pytest.fixture
def check(keras, tmp_path):
    return functools.partial(check_cases, keras, tmp_path)
