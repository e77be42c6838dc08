from tests.support.pinning import pin

__all__ = ["pin"]
