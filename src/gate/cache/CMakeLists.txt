linegate_module(cache STANDARD 23 USES linegate::dialect linegate::seal PRIVATE linegate::files)
