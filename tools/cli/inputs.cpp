#include "tools/cli/inputs.h"

#include "engine/load/source.h"
#include "formats/base/ascii.h"
#include "formats/base/error.h"
#include "formats/base/overwrite_guard.h"
#include "formats/base/paths.h"
#include "formats/base/text_file.h"
#include "tools/cli/terminal.h"
#include "tools/hub/cache.h"
#include "tools/hub/prompts.h"
#include "tools/hub/repacked.h"
#include "tools/hub/tags.h"
#include "tools/or_null.h"
#include "tools/sampling_fields.h"
#include "tools/suggestion.h"
#include "tools/system/system.h"

namespace lacuna {
namespace {

namespace fs = std::filesystem;

constexpr const char* kPreparing = "Preparing the model";

/// A mistyped path must not become a download.
bool means_hub(const std::string& name) {
  const fs::path path = to_path(name);
  if (!is_hub_name(name) || is_folder(*path.begin())) return false;
  if (name.find(':') != std::string::npos) return !is_file(path);
  // On the hub, a file has an owner and a repository before it.
  if (path.parent_path().has_parent_path()) return true;
  return path.extension() != ".tbm" && path.extension() != ".tb" &&
         path.extension() != ".safetensors" && path.extension() != kGgufExtension;
}

bool is_in_own_cache(const std::string& name) try {
  if (!is_hub_name(name)) return false;
  const HubSettings settings = HubSettings::from_environment(terminal_reporter());
  std::optional<HubName> hub_name = parse_hub_name(name);
  if (!hub_name->tag.empty()) hub_name = find_cached_tag(*hub_name, settings);
  if (!hub_name) return false;
  const std::string listed = hub_name->file.empty() ? hub_name->repository : text_of(*hub_name);
  return std::ranges::any_of(list_cache(settings), [&](const CacheEntry& entry) {
    return entry.repository == listed && entry.type != kPartialType;
  });
} catch (const Error&) {  // Such as for one of Ollama's tags that is no type.
  return false;
}

std::string suggest_from_store(const std::string& name) {
  const std::vector<std::string> names = list_ollama_names();
  const std::string untagged = lower_case(name.substr(0, name.rfind(':'))) + ':';
  for (const std::string& listed : names) {
    if (lower_case(listed).starts_with(untagged))
      return concat("; did you mean ", quote(listed), '?');
  }
  const bool has_tag = name.find(':') != std::string::npos;
  std::string similar = did_you_mean(has_tag ? name : name + ":latest", names);
  if (!similar.empty() || !has_tag || name.find_first_of("/\\") != std::string::npos)
    return similar;
  return "; nor is it in Ollama's store, and Lacuna downloads only from the Hugging Face hub";
}

fs::path without_last_slash(const fs::path& path) {
  return path.has_filename() ? path : path.parent_path();
}

std::string suggest_for_path(const fs::path& path) {
  constexpr size_t kMostNeighbours = 10'000;
  std::vector<std::string> neighbours;
  std::error_code error;
  for (fs::directory_iterator entry(path.has_parent_path() ? path.parent_path() : ".", error), end;
       !error && entry != end && neighbours.size() < kMostNeighbours; entry.increment(error)) {
    neighbours.push_back((path.parent_path() / entry->path().filename()).string());
  }
  std::string advice = did_you_mean(path.string(), neighbours);
  if (advice.empty()) {
    advice = suggest_model(path.string(), HubSettings::from_environment(terminal_reporter()));
  }
  if (advice.empty()) advice = note_on_unread_store();
  return advice.empty() ? suggest_from_store(path.string()) : advice;
}

/// A mapped file that has been cut short would otherwise end the program without a word.
void explain_unreadable_pages(const std::string& model) {
  static std::string models;
  models += concat(models.empty() ? "" : " or ", model);
  sys::exit_on_unreadable_page(as_shown(concat("lacuna: ", unreadable_in_use(models), '\n')));
}

fs::path find_on_hub(const std::string& name, std::string_view usual_type,
                     const HubNeeds& needs) try {
  HubName hub_name = parse_hub_name(name);
  if (hub_name.type.empty() && hub_name.file.empty()) hub_name.type = usual_type;
  return find_hub_model(hub_name, HubSettings::from_environment(terminal_reporter()), needs);
} catch (const Error& error) {
  throw Error(error.kind(), error.what() + note_on_unread_store(), error.field());
}

fs::path find_path(const std::string& name, std::string_view usual_type, const HubNeeds& needs) {
  fs::path path = to_path(name);
  if (means_hub(name)) {
    path = find_on_hub(name, usual_type, needs);
  } else if (std::error_code error; !fs::exists(path, error) && !error) {
    fail(ErrorKind::io, name, ": ", system_message(ENOENT),
         suggest_for_path(without_last_slash(path)));
  }
  path = model_file_in(path);
  explain_unreadable_pages(path.string());
  return path;
}

ModelFiles find_files(const ModelArguments& arguments, std::string_view usual_type,
                      const HubNeeds& needs) {
  const std::optional<OllamaModel> stored = find_in_store(arguments.name);
  fs::path path = stored ? stored->weights : find_path(arguments.name, usual_type, needs);
  if (stored) explain_unreadable_pages(stored->name);
  if (stored && !arguments.adapter) return {std::move(path), stored->adapter};
  if (!arguments.adapter) return with_adapters_base(path, needs, terminal_reporter());
  return {std::move(path), find_path(*arguments.adapter, kExactType, {.tokenizer = false})};
}

std::string read_stdin(size_t max_bytes) {
  if (!sys::is_terminal(stdin)) return read_text(fileno(stdin), max_bytes);
  note("Type the text, and end it with Ctrl-D on a new line.");
  const auto read_typed = [](char* data, size_t /*size*/) {
    const int byte = sys::read_byte();
    *data = static_cast<char>(byte);
    return byte == EOF ? 0 : 1;
  };
  return read_text(read_typed, max_bytes);
}

OptionalText text_of(const std::optional<fs::path>& path) {
  return path ? OptionalText(path->string()) : std::nullopt;
}

}  // namespace

std::optional<OllamaModel> find_in_store(const std::string& name) {
  if (std::error_code error; fs::exists(to_path(name), error)) return std::nullopt;
  try {
    std::optional<OllamaModel> model = find_ollama_model(name);
    if (!model || !is_in_own_cache(name)) return model;
  } catch (const Error&) {
    if (!is_in_own_cache(name)) throw;
  }
  return std::nullopt;
}

Modelfile find_modelfile(const std::string& name) {
  std::optional<OllamaModel> model = find_in_store(name);
  if (!model) return {};
  model->modelfile.parameters = followed_parameters(model->modelfile.parameters, warn);
  return std::move(model->modelfile);
}

OptionalText find_chat_template(const ModelArguments& arguments) {
  if (arguments.tokenizer) return std::nullopt;
  const std::optional<OllamaModel> model = find_in_store(arguments.name);
  return model ? chat_template_for(*model) : std::nullopt;
}

ModelFiles find_model(const ModelArguments& arguments, Use use) {
  return find_files(arguments, kUsualType,
                    {.tokenizer = (use == Use::text || use == Use::chat) && !arguments.tokenizer,
                     .chat = use == Use::chat && !arguments.tokenizer,
                     .full_check = use == Use::verification,
                     .threads = static_cast<size_t>(arguments.threads)});
}

ModelFiles find_source(const ModelArguments& arguments) {
  return find_files(
      arguments, kExactType,
      {.tokenizer = false, .full_check = true, .threads = static_cast<size_t>(arguments.threads)});
}

std::string short_name(const ModelArguments& arguments) {
  const fs::path path = fs::absolute(to_path(arguments.name)).lexically_normal();  // For "."
  return without_last_slash(path).filename().string();
}

ModelPlaces locate_model(const ModelArguments& arguments, Use use) {
  const ProgressBar waiting(kPreparing);
  const auto [path, adapter] = find_model(arguments, use);
  return {path.string(), text_of(adapter), text_of(repack_once(path, terminal_reporter())),
          find_chat_template(arguments)};
}

Model open_model(const ModelArguments& arguments, Use use) {
  const ProgressBar waiting(kPreparing);
  const auto [path, adapter_path, cache_folder, chat_template] = locate_model(arguments, use);
  ModelOptions options;
  options.adapter_path = or_null(adapter_path);
  options.cache_folder = or_null(cache_folder);
  options.chat_template = or_null(chat_template);
  options.tokenizer_path = or_null(arguments.tokenizer);
  options.config_path = or_null(arguments.config);
  options.log = [](void* /*data*/, const char* message) { warn(message); };
  return Model(path, options);
}

Session open_session(const Model& model, const ModelArguments& arguments) {
  const ProgressBar waiting(kPreparing);
  return Session(model, SessionSettings(arguments));
}

SessionSettings::SessionSettings(const ModelArguments& arguments) {
  context = arguments.context;
  threads = arguments.threads;
  isa = arguments.isa.c_str();
  if (arguments.cache_type) cache_type = static_cast<size_t>(*arguments.cache_type);
  decode_threads = arguments.decode_threads;
  memory = arguments.memory;
  prompt_folder = text_of(find_prompt_folder());
  prompt_cache_folder = or_null(prompt_folder);
  prompt_cache = arguments.prompt_cache;
  prompt_cache_bytes = arguments.prompt_cache_bytes;
  if (!arguments.draft) return;
  try {
    open_draft = open_model({.name = *arguments.draft, .threads = arguments.threads}, Use::weights);
  } catch (const std::runtime_error& error) {
    fail(ErrorKind::invalid_argument, "the model of --draft: ", error.what());
  }
  draft = open_draft->handle();
}

GenerateOptions generate_options(const Model& model, const SamplingArguments& flags) {
  return generate_options(model, {}, flags);
}

GenerateOptions generate_options(const Model& model, const Modelfile& modelfile,
                                 const SamplingArguments& flags) {
  GenerateOptions options = model.generate_options();
  read_ollama_options(JsonField(modelfile.parameters), options);
  options.max_tokens = flags.max_tokens.value_or(options.max_tokens);
  options.temperature = flags.temperature.value_or(options.temperature);
  options.top_k = flags.top_k.value_or(options.top_k);
  options.top_p = flags.top_p.value_or(options.top_p);
  options.min_p = flags.min_p.value_or(options.min_p);
  options.repetition_penalty = flags.repetition_penalty.value_or(options.repetition_penalty);
  if (flags.seed != LACUNA_RANDOM_SEED) options.seed = flags.seed;
  options.speculate = flags.forbids_speculation ? 0 : 1;
  options.skip_logits = flags.wants_exact_logits ? 0 : 1;
  if (!flags.stop_strings.empty()) options.stop_strings = flags.stop_strings;
  return options;
}

void protect_other_file(const fs::path& output, std::string_view signature, std::string_view kind) {
  if (!is_file(output)) return;
  const MappedFile file(output);
  if (file.bytes().empty() || as_text(file.bytes()).starts_with(signature)) return;
  fail(ErrorKind::invalid_argument, output.string(), " exists, and is no ", kind,
       "; choose another name, or replace it with --force");
}

std::string read_users_file(const std::string& path, size_t max_bytes, Content content) {
  const bool is_stdin = path == "-";
  const std::string origin = is_stdin ? "standard input" : path;
  std::string text = is_stdin ? about(origin, [&] { return read_stdin(max_bytes); })
                              : read_text_file(to_path(path), max_bytes);
  if (content == Content::text) expect_text(text, origin);
  warn_unless_utf8(text, origin, warn);
  return text;
}

}  // namespace lacuna
