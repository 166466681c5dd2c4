linegate_module(lockouts STANDARD 23 USES linegate::watchdog PRIVATE linegate::store TEST_USES linegate::store)
