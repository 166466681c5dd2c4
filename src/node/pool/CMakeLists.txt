linegate_module(pool STANDARD 23 USES linegate::loop linegate::gpu)
