linegate_module(switch STANDARD 23 USES linegate::protocol linegate::loop linegate::files)
