from tests.operation.conftest import replicas, secured, secured_sqlite

__all__ = ["replicas", "secured", "secured_sqlite"]
