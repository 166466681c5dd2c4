find_package(CURL REQUIRED)
linegate_module(demo STANDARD 23 USES linegate::admin PRIVATE linegate::dialect CURL::libcurl)
