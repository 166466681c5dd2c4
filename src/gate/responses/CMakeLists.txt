linegate_module(responses STANDARD 23 USES linegate::store)
