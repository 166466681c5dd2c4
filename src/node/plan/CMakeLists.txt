linegate_module(plan STANDARD 23 USES linegate::node_config PRIVATE linegate::gpu linegate::protocol)
