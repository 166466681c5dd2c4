linegate_module(schedule STANDARD 23)
