import pytest

from jelm.core.code_memory import release_if_crowded


@pytest.fixture(autouse=True)
def _room_for_compiled_code():
    """Start each test well clear of the point where the estimators would empty the caches."""
    release_if_crowded(share=0.3)
