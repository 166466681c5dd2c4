find_package(fmt REQUIRED)
find_package(tl-expected REQUIRED)
linegate_module(base STANDARD 20 USES fmt::fmt tl::expected)
