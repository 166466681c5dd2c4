linegate_module(tenants STANDARD 23 USES linegate::ledger linegate::files linegate::lockouts PRIVATE linegate::channel)
