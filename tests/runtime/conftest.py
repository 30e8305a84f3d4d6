from tests.core.conftest import x64

__all__ = ["x64"]
