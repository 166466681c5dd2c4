linegate_module(ledger STANDARD 23 USES linegate::store)
linegate_apart(lease_test.cpp simulation_test.cpp)
