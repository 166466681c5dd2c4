linegate_module(relay STANDARD 20 USES linegate::http linegate::dialect)
