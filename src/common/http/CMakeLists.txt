find_path(BOOST_HEADERS boost/beast/http/basic_parser.hpp REQUIRED)
linegate_module(http STANDARD 20 USES linegate::loop)
target_include_directories(linegate_http SYSTEM PRIVATE ${BOOST_HEADERS})
