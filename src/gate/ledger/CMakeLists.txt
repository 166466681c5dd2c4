linegate_module(ledger STANDARD 23 USES linegate::store)
