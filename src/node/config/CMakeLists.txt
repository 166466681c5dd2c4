linegate_module(node_config STANDARD 23 USES linegate::serving linegate::relay linegate::channel linegate::protocol PRIVATE linegate::pool)
