#pragma once

// Shell completion. The scripts ask the program itself what may come next, so they never go out of date.

#include <fmt/format.h>

#include <CLI/CLI.hpp>
#include <iterator>
#include <map>
#include <sstream>
#include <string>
#include <utility>
#include <vector>

namespace linegate {
namespace completions {

/// By shell. `{0}` is the program's name. When the program offers nothing, each falls back on the names of files.
inline const std::map<std::string, std::string> scripts{{"bash", R"(_{0}() {{
  mapfile -t COMPREPLY < <("${{1/#\~/$HOME}}" completions --line "${{COMP_LINE:0:COMP_POINT}}" 2>/dev/null | cut -f1)
}}
complete -o default -F _{0} {0}
)"},
                                                        {"fish", R"(function __{0}_offers
    set -l words (commandline -opc)
    $words[1] completions --line (commandline -cp | string collect) 2>/dev/null | string match -r '.+'
end
complete -c {0} -n '__{0}_offers >/dev/null' -f -a '(__{0}_offers)'
)"},
                                                        {"zsh", R"zsh(#compdef {0}
_{0}() {{
  local -a offers=(${{(f)"$(${{~words[1]}} completions --line "${{(j: :)words[1,CURRENT]}}" 2>/dev/null)"}})
  offers=("${{(@)offers/$'\t'/:}}")
  _describe {0} offers || _files
}}
if [[ $funcstack[1] == _{0} ]]; then _{0} "$@"; else compdef _{0} {0}; fi
)zsh"}};

/// The values that `CLI::IsMember` allows, which CLI11 gives away only as "TEXT:{a,b}".
inline std::vector<std::string> choices_of(const CLI::Option& option) {
  const std::string type = option.get_type_name();
  const std::size_t open = type.find('{');
  const std::size_t close = type.find('}', open);
  if (close == std::string::npos) return {};
  return CLI::detail::split(type.substr(open + 1, close - open - 1), ',');
}

/// Prints what the last word of `line` may become, one a line: the word, a tab and what it does.
inline void print_offers(const CLI::App& program, const std::string& line) {
  const std::string typed = line.substr(line.rfind(' ') + 1);
  std::istringstream before{line.substr(0, line.size() - typed.size())};
  const std::vector<std::string> words{std::istream_iterator<std::string>{before}, {}};

  const CLI::App* command = &program;
  std::vector<const CLI::Option*> options = program.get_options();
  const CLI::Option* awaited = nullptr;
  for (std::size_t i = 1; i < words.size(); ++i) {
    if (std::exchange(awaited, nullptr)) continue;
    const std::string& word = words[i];
    for (const CLI::Option* option : options) {
      if (word[0] == '-' && option->check_name(word) && option->get_items_expected_max() > 0) awaited = option;
    }
    for (const CLI::App* inner : command->get_subcommands([&](const CLI::App* app) { return app->check_name(word); })) {
      command = inner;
      if (!inner->get_fallthrough()) options.clear();
      for (const CLI::Option* option : inner->get_options()) options.push_back(option);
    }
  }

  std::map<std::string, std::string> offers;
  for (const CLI::Option* option : options) {
    if (option->get_group().empty()) continue;
    if (awaited ? option == awaited : option->get_positional()) {
      for (const std::string& choice : choices_of(*option)) offers[choice];
    } else if (!awaited && typed.starts_with('-')) {
      for (const std::string& name : option->get_lnames()) offers["--" + name] = option->get_description();
      for (const std::string& name : option->get_snames()) offers["-" + name] = option->get_description();
    }
  }
  const auto shown = [&](const CLI::App* app) { return !awaited && !app->get_group().empty(); };
  for (const CLI::App* inner : command->get_subcommands(shown)) offers[inner->get_name()] = inner->get_description();
  for (const auto& [word, about] : offers) {
    if (word.starts_with(typed)) fmt::print("{}\t{}\n", word, about.substr(0, about.find('\n')));
  }
}

}  // namespace completions

/// Adds `completions SHELL` to the program called `name`.
inline void add_completions_command(CLI::App& program, const char* name) {
  auto* command = program.add_subcommand("completions", "Print a script that completes this program's commands");
  const auto print_script = [name](const std::string& shell) {
    fmt::print(fmt::runtime(completions::scripts.at(shell)), name);
  };
  auto* shell = command->add_option_function<std::string>("SHELL", print_script, "The shell to print it for")
                    ->check(CLI::IsMember({"bash", "fish", "zsh"}));
  const auto offer = [&program](const std::string& line) { completions::print_offers(program, line); };
  const auto* line = command->add_option_function<std::string>("--line", offer)->group("")->excludes(shell);
  command->callback([=] {
    if (shell->empty() && line->empty()) throw CLI::RequiredError{"SHELL (bash, fish or zsh)"};
  });
}

}  // namespace linegate
