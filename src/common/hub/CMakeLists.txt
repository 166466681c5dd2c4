find_package(CURL REQUIRED)
linegate_module(hub STANDARD 20 PRIVATE CURL::libcurl)
