# Writes assets.cpp, which holds each file of FOLDER: cmake -DFOLDER=... -P embed.cmake
file(GLOB names RELATIVE ${FOLDER} ${FOLDER}/*)
foreach(name IN LISTS names)
  file(READ ${FOLDER}/${name} hex HEX)
  string(REGEX REPLACE "(..)" "\\\\x\\1" bytes "${hex}")
  string(APPEND rows "      {\"${name}\", \"${bytes}\"sv},\n")
endforeach()
file(WRITE assets.cpp "#include \"gate/dashboard/assets.hpp\"

std::span<const linegate::dashboard::Asset> linegate::dashboard::assets() noexcept {
  using namespace std::string_view_literals;
  static constexpr Asset all[]{
${rows}  };
  return all;
}
")
