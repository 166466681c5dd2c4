linegate_module(fleet STANDARD 23 USES linegate::config PRIVATE linegate::request)
