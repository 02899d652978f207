// The commands, and the options of each.
#include "engine/schedule/instance.h"
#include "formats/base/error.h"
#include "formats/base/paths.h"
#include "formats/weights/encoding.h"
#include "formats/weights/pattern.h"
#include "tools/cli/convert.h"
#include "tools/cli/manual.h"
#include "tools/cli/options.h"
#include "tools/cli/terminal.h"
#include "tools/keep_alive.h"
#include "tools/suggestion.h"
#include "tools/system/system.h"

namespace lacuna {
namespace {

constexpr int kFailed = 1;
constexpr int kWrongUsage = 2;

/// As CLI11 takes them. It would give `--prompt=` the next word as its value.
std::vector<std::string> words_in_reverse(int argc, char** argv) {
  std::vector<std::string> words;
  for (int i = argc - 1; i > 0; --i) {
    std::string word = argv[i];
    if (word.starts_with("--") && word.find('=') == word.size() - 1) {
      word.pop_back();
      words.emplace_back();
    }
    words.push_back(word);
  }
  return words;
}

class CommandLine {
 public:
  CommandLine() {
    app_.set_version_flag("--version", concat("lacuna ", lacuna_version()));
    app_.require_subcommand(0, 1);
    app_.allow_windows_style_options(false);  // A question may begin with a slash.
    app_.footer(
        "Start with: lacuna chat HuggingFaceTB/SmolLM2-135M-Instruct\n"
        "`lacuna COMMAND --help` lists a command's options, with their defaults in [brackets].");
  }

  void add_commands() {
    add_talking();
    add_serve();
    add_caching();
    add_convert();
    add_looking();
    add_measuring();
  }

  void add_tb_run_flags() {
    // Hidden, since --help would put them before the commands. `execute` prints them last.
    tb_run_flags_ = app_.add_option_group("")->group("");
    const Command flags(*tb_run_flags_, registry_);
    run_.text.prompt = "hello";
    run_.sampling.max_tokens = 50;
    run_.gives_advice = false;
    flags.text("--model", "FILE", run_.model.name, "A .tbm file");
    flags.value("--model-dir", "DIR", "A folder with manifest.json",
                [this](const std::string& path) {
                  run_.model.name = path + '/';  // So that it cannot be taken for a hub name.
                });
    flags.text("--prompt", "TEXT", run_.text.prompt, "The text to continue [hello]");
    flags.number<int32_t>("--max-tokens", run_.sampling.max_tokens, 0, INT32_MAX,
                          "The most tokens to write [50]");
    flags.number<float>("--temperature", run_.sampling.temperature, -1000, 1000,
                        "0 is greedy [the model's, else 0.8]");
    flags.number("--seed", run_.sampling.seed, 0, UINT64_MAX - 1,
                 "Makes the answer repeatable [random]");
    flags.flag("--mock", is_mock_, "Run a random 2:4 model");
    flags.number("--mock-hidden", mock_.hidden, 2, 16384, "Its width [256]");
    flags.number("--mock-intermediate", mock_.intermediate, 2, 65536,
                 "The width of its feed-forward networks [1024]");
    flags.number("--mock-layers", mock_.layers, 1, 128, "Its layers [2]");
    flags.number("--mock-vocab", mock_.vocabulary, 2, 1 << 18, "The size of its vocabulary [100]");
    flags.number("--mock-seq-len", mock_.context, 1, 1 << 20, "Its context [64]");
    flags.text("--temp-dir", "DIR", mock_.folder, "Where the random model is written");
    flags.model_options(run_.model);
    registry_.action = [this] {
      if (is_mock_) return run_mock(run_, mock_);
      if (run_.model.name.empty()) {
        fail(ErrorKind::invalid_argument,
             "name a command, or pass --model, --model-dir or --mock; see lacuna --help");
      }
      run(run_);
    };
  }

  int execute(int argc, char** argv, int status_for_wrong_usage) {
    try {
      app_.parse(words_in_reverse(argc, argv));
      if (registry_.action) registry_.action();
      return 0;
    } catch (const CLI::CallForHelp&) {
      print(app_.help());
      if (tb_run_flags_ == nullptr) return 0;
      print("\nWith no command, lacuna takes the flags of tb-run.\n");
      print(CLI::Formatter().make_groups(tb_run_flags_, CLI::AppFormatMode::Sub));
      return 0;
    } catch (const CLI::Success& request) {
      return app_.exit(request);
    } catch (const CLI::ExtrasError&) {
      note(concat("lacuna: ", describe_unexpected()));
      return status_for_wrong_usage;
    } catch (const CLI::ParseError& error) {
      note(concat("lacuna: ", error.what(), "; see --help"));
      return status_for_wrong_usage;
    }
  }

  [[nodiscard]] std::vector<std::string> command_names() const {
    std::vector<std::string> names;
    for (const CLI::App* command : app_.get_subcommands(nullptr)) {
      names.push_back(command->get_name());
    }
    return names;
  }

  /// The commands, and last the flags of tb-run.
  [[nodiscard]] std::vector<CommandHelp> describe() const {
    std::vector<CommandHelp> commands;
    for (const CLI::App* command : app_.get_subcommands(nullptr)) {
      CommandHelp& help = commands.emplace_back(
          CommandHelp{command->get_name(), command->get_description(), command->get_footer(), {}});
      for (const CLI::Option* option : command->get_options()) {
        if (option != command->get_help_ptr()) help.options.push_back(describe(*option));
      }
    }
    return commands;
  }

 private:
  [[nodiscard]] OptionHelp describe(const CLI::Option& option) const {
    OptionHelp help{{}, "", option.get_description(), {}, option.get_required()};
    for (const std::string& name : option.get_snames()) help.names.push_back('-' + name);
    for (const std::string& name : option.get_lnames()) help.names.push_back("--" + name);
    const std::string type = option.get_type_name();
    help.value = help.names.empty() ? option.get_name() : type.substr(0, type.find(":{"));
    if (registry_.choices.contains(&option)) help.choices = registry_.choices.at(&option);
    return help;
  }

  [[nodiscard]] std::string describe_unexpected() const {
    const std::vector<std::string> words = app_.remaining(true);
    const std::string word = words.empty() ? "" : words.front();
    if (!word.starts_with('-')) {
      return concat("the argument ", quote(word), " was not expected",
                    run_.question ? "; put the whole question in quotes" : "; see --help");
    }
    std::vector<std::string> names;
    for (const CLI::App* command : app_.get_subcommands()) {
      for (const CLI::Option* option : command->get_options()) names.push_back(option->get_name());
    }
    const std::string advice = did_you_mean(word, names);
    return concat("the option ", quote(word), " was not expected",
                  advice.empty() ? "; see --help" : advice);
  }

  Command add(const char* name, const char* help, std::function<void()> action) {
    return {app_, name, help, std::move(action), registry_};
  }

  void add_talking() {
    const Command once = add("run", "Answer one question, or continue a text", [this] {
      if (run_.system && !run_.is_chat && !run_.question) {
        throw CLI::ValidationError("--system", "it needs a question, or --chat");
      }
      run(run_);
    });
    once.answering_model(run_.model);
    once.text("QUESTION", "", run_.question, "In quotes. Piped text or -f is added to it")
        ->option_text(" ")
        ->excludes(
            once.text("-p,--prompt", "TEXT", run_.text.prompt, "A text to continue [stdin]"));
    once.text("-f,--file", "FILE", run_.text.file, "Read the text, or add to it; - is stdin");
    once.flag("--chat", run_.is_chat, "Send the text as a user's turn, as a question is");
    once.text("--system", "TEXT", run_.system, "The system prompt");
    once.constraint(run_.constraint);
    once.sampling(run_.sampling);

    const Command talk = add("chat", "Talk with a model in the terminal", [this] { chat(run_); });
    talk.answering_model(run_.model);
    talk.text("--system", "TEXT", run_.system, "The system prompt");
    talk.constraint(run_.constraint);
    talk.sampling(run_.sampling);
    talk.app().footer(
        talk.app().get_footer() +
        "\n/clear, /set, /save FILE, /load FILE and /exit are commands. Ctrl-C stops an answer.");
  }

  void add_serve() {
    const Command http =
        add("serve", "Serve the APIs of OpenAI, Ollama and Anthropic, and a chat page", [this] {
          expect_one_model_for_its_options();
          serve(serve_);
        });
    http.app()
        .add_option("MODEL", serve_.models,
                    "The models to offer, each perhaps as NAME=MODEL [all in Lacuna's cache and in "
                    "Ollama's store]")
        ->type_name("");
    http.model_options(serve_.model);
    http.answering_options(serve_.model);
    ServerOptions& server = serve_.server;
    http.value("--host", "ADDRESS", "Where to listen [127.0.0.1]",
               [&server](const std::string& host) {
                 if (std::ranges::count(host, ':') == 1) {
                   throw CLI::ValidationError(
                       "--host", "expected only an address; the port goes into --port");
                 }
                 server.host = host;
               });
    http.number("--port", server.port, 0, 65535, "0 is any free one [8080]");
    http.text("--api-key", "KEY", serve_.api_key, "Demand this key")->envname("LACUNA_API_KEY");
    http.number("--parallel", serve_.parallel, 1, kMaxSequences,
                "Requests that a model answers at once, up to 128 [4]");
    http.number("--max-queue", server.max_queue, 0, 100, "Requests that may wait, up to 100 [32]");
    http.app()
        .add_option("--allow-origin", server.allowed_origins, "Let this web origin in, or *")
        ->type_name("ORIGIN")
        ->allow_extra_args(false);
    http.value(
        "--keep-alive", "TIME",
        "Unload a model that has been idle so long; -1 is never [5m, or never for one model]",
        [this](const std::string& given) {
          const std::optional<double> seconds = number_of(given);
          const Json time = seconds ? Json(*seconds) : Json(given);
          as_usage("--keep-alive", [&] { serve_.keep_alive = read_keep_alive(JsonField(time)); });
        });
    http.text("--system", "TEXT", server.system, "The system prompt of a chat that has none");
    http.flag("--no-thinking", server.forbids_thinking, "Make a model that thinks answer at once");
    http.sampling(serve_.sampling);
    http.app().footer(http.app().get_footer() +
                      "\nA request outranks --system, --no-thinking and the sampling.");
  }

  void expect_one_model_for_its_options() const {
    const ModelArguments& model = serve_.model;
    if (serve_.models.size() == 1 ||
        !(model.tokenizer || model.config || model.adapter || model.draft))
      return;
    throw CLI::ValidationError(
        "--tokenizer, --config, --adapter and --draft need exactly one MODEL");
  }

  void add_caching() {
    add("pull", "Download a model from the Hugging Face hub", [this] { pull_model(model_.name); })
        .text("NAME", "", model_.name,
              "Such as HuggingFaceTB/SmolLM2-135M-Instruct, or owner/name/FILE.gguf")
        ->required();
    const Command find = add("locate", "Get a model ready for an app, and print where it is",
                             [this] { locate(model_, as_json_); });
    find.model(model_);
    find.flag("--json", as_json_, "Print JSON, with the library's options for it");
    add("list", "Show the models in the cache", [this] {
      list_models(as_json_);
    }).flag("--json", as_json_, "Print JSON");
    add("rm", "Remove a model from the cache", [this] { remove_models(names_); })
        .app()
        .add_option(
            "NAME", names_,
            "owner/name for all of it, owner/name:TYPE for one type, owner/name/FILE.gguf, or the "
            "path of your own GGUF file, which stays, for its repacked copy; or prompt-cache")
        ->required();
  }

  void add_convert() {
    const Command command =
        add("convert", "Write a .tbm file: lossless, quantized or pruned", [this] {
          settle_recipe();
          convert(convert_);
        });
    command.app().footer(
        "With no option but -o, nothing is lost. After an interruption, the same command goes on.");
    Recipe& recipe = convert_.recipe;
    command.app()
        .add_option("SOURCE", convert_.sources, concat(kModelHelp, "; or several shards"))
        ->required();
    command.text("-o,--output", "FILE", convert_.output, "The file to write");
    command.size("--size", recipe.size, "Write the best model that fits in this, such as 930MB");
    command.flag("--force", convert_.is_forced, "Replace an output that is no .tbm file");
    command.flag("--dry-run", convert_.is_dry_run, "Print the plan, and write nothing");
    CalibrationOptions& calibration = recipe.calibration;
    const auto dtype = [&](const char* name, std::optional<Dtype>& target, const char* help) {
      const auto use = [&target](const std::string& given) { target = parse_dtype(given); };
      command.choose(command.value(name, "TYPE", help, use), writable_dtypes());
    };
    dtype("--dtype", recipe.dtype, "The weights' type [unchanged]");
    dtype("--head-dtype", recipe.head_dtype, "The output head's [int8 for an integer type]");
    CLI::Option* sparsity =
        command.value("--sparsity", "N:M", "Keep N of every M weights of the projections",
                      [&recipe](const std::string& given) {
                        as_usage("--sparsity", [&] { recipe.sparsity = parse_pattern(given); });
                      });
    command.suggest(sparsity, {"2:4", "4:8"});
    command.choose(
        command.text(
            "--method", "NAME", method_,
            "How weights are rounded [quick; calibrated with one of the next four options, or "
            "with --sparsity but no --size]"),
        {"magnitude", "quick", "calibrated"});
    calibration_options_ = {
        command.value(
            "--calibration", "FILE", "The text to measure on [written by the model]",
            [&calibration](const std::string& given) { calibration.text = to_path(given); }),
        command.number<size_t>(
            "--calibration-tokens", calibration.tokens, 256, 1 << 22,
            "How much of it [32768 for calibrated; for quick, by the model's width]"),
        command.number("--sparse-fraction", calibration.sparse_fraction, 0, 1,
                       "Prune only this part of the weights, the least sensitive [1]"),
        command.number<size_t>("--tuning-epochs", calibration.tuning_epochs, 0, 100,
                               "Passes of tuning [4 if there is much text, else 0]")};
    command.number("--seed", calibration.seed, 0, INT64_MAX, "For the calibration [0]");
    command.number("--format-version", recipe.format_version, 1, kNewestFormatVersion,
                   "The newest to use; 1 is for other tools, 2 for the first release [3]");
    command.model_options(convert_.model);
  }

  void settle_recipe() {
    Recipe& recipe = convert_.recipe;
    const bool has_details = std::ranges::any_of(calibration_options_, &CLI::Option::count);
    if (method_ == "magnitude" && has_details) {
      throw CLI::ValidationError("--method magnitude", "it takes no options of calibration");
    }
    if (convert_.output.empty() && !convert_.is_dry_run) throw CLI::RequiredError("--output");
    if (method_) {
      recipe.method = method_ == "quick"        ? Method::quick
                      : method_ == "calibrated" ? Method::calibrated
                                                : Method::magnitude;
    } else if (has_details || (recipe.sparsity.m != 0 && !recipe.size)) {
      recipe.method = Method::calibrated;
    } else if (recipe.size) {
      recipe.method = Method::quick;
    } else if (recipe.dtype && recipe.format_version == kNewestFormatVersion) {
      recipe.method = default_recipe(*recipe.dtype).method;
      recipe.is_default_method = true;
    }
    as_usage("convert", [&] { check_recipe(recipe); });
  }

  void add_looking() {
    const Command show = add("inspect", "Show a model's config, tensors and memory",
                             [this] { inspect(model_, as_json_); });
    show.model(model_);
    show.flag("--json", as_json_, "Print JSON");

    add("verify", "Read every byte of a model and report damage", [this] {
      verify(model_);
    }).model(model_);

    const Command split = add("tokenize", "Print the token ids of a text", [this] {
      if (model_.name.empty() && !model_.tokenizer)
        throw CLI::RequiredError("MODEL or --tokenizer");
      tokenize(model_, text_);
    });
    split.model(model_)->required(false);
    split.text("-f,--file", "FILE", text_.file, "Read the text from a file [stdin]")
        ->excludes(split.text("-p,--prompt", "TEXT", text_.prompt, "The text"));

    const Command dump = add("logits", "Write the logits of some tokens as a .npy file",
                             [this] { write_logits(logits_); });
    dump.model(logits_.model);
    dump.value("--tokens", "1,2,3", "The token ids",
               [this](const std::string& list) {
                 for (const std::string& id : CLI::detail::split(list, ',')) {
                   logits_.tokens.push_back(
                       parse_number("--tokens", CLI::detail::trim_copy(id), 0, INT32_MAX));
                 }
               })
        ->required();
    dump.text("-o,--output", "FILE", logits_.output, "float32 [tokens, vocabulary]")->required();
    dump.flag("--force", logits_.is_forced, "Replace an output that is no .npy file");
    dump.flag("--step", logits_.is_stepwise, "Feed one token at a time");
  }

  void add_measuring() {
    const Command score = add("eval", "Measure perplexity, and the distance to another model",
                              [this] { eval(eval_, as_json_); });
    score.model(eval_.model);
    score.app().get_option("--context")->description("The tokens in a chunk [512]");
    score.text("--text", "FILE", eval_.text, "The text to predict")->required();
    score.text("--reference", "MODEL", eval_.reference, "The model to compare with");
    score.number("--chunks", eval_.chunks, 1, INT32_MAX, "The most chunks to score [all]");
    score.flag("--json", as_json_, "Print JSON");

    const Command time = add("bench", "Measure speed, and the machine's limits", [this] {
      if (is_report_) return report(bench_);
      bench(bench_, as_json_);
    });
    time.model(bench_.model);
    time.app().get_option("--context")->description("The most tokens [all that it times]");
    CLI::Option* decode_threads = time.decode_threads(bench_.model);
    time.number("-p,--prefill", bench_.prefill, 0, 1 << 20, "Tokens of prompt [512]");
    time.number("-n,--decode", bench_.decode, 0, 1 << 20, "Tokens to decode [128]");
    time.number("-d,--depth", bench_.depth, 0, 1 << 20, "Tokens already in the context [0]");
    time.number("--sequences", bench_.sequences, 1, kMaxSequences,
                "Decode so many at once, and sum their speeds [1]");
    time.number("-r,--repetitions", bench_.repetitions, 1, 10000, "The median counts [5]");
    time.flag("--exact-logits", bench_.wants_exact_logits,
              "Sample from every row of the output head");
    time.flag("--report", is_report_, "Try each number of threads, and print a page to share")
        ->excludes(decode_threads)
        ->excludes(time.flag("--json", as_json_, "Print JSON"));

    const Command cpu = add("cpu", "Show the kernels and threads for this machine",
                            [this] { describe_cpu(model_, as_json_); });
    cpu.machine_options(model_);
    cpu.flag("--json", as_json_, "Print JSON");
  }

  CLI::App app_{"Runs language models on the CPU.", "lacuna"};
  CLI::App* tb_run_flags_ = nullptr;
  CommandRegistry registry_;
  ModelArguments model_;
  std::vector<std::string> names_;
  TextArguments text_;
  RunArguments run_;
  ServeArguments serve_;
  ConvertArguments convert_;
  OptionalText method_;
  std::vector<CLI::Option*> calibration_options_;
  LogitsArguments logits_;
  EvalArguments eval_;
  BenchArguments bench_;
  MockArguments mock_;
  bool is_mock_ = false;
  bool is_report_ = false;
  bool as_json_ = false;
};

std::string advice_for_unknown(const std::string& word, const std::vector<std::string>& commands) {
  constexpr std::pair<std::string_view, const char*> kOtherProgramsWords[] = {
      {"ls", "list"},       {"remove", "rm"},        {"delete", "rm"},
      {"download", "pull"}, {"show", "inspect"},     {"help", "--help"},
      {"generate", "run"},  {"quantize", "convert"}, {"version", "--version"}};
  for (const auto& [theirs, ours] : kOtherProgramsWords) {
    if (word == theirs) return concat("; did you mean ", quote(ours), '?');
  }
  if (word.find_first_of("/.") != std::string::npos) {
    return "; to use a model, put run, chat or serve before it";
  }
  std::string advice = did_you_mean(word, commands);
  if (!advice.empty()) return advice;
  for (const std::string& command : commands) advice += ' ' + command;
  return "; choose from" + advice;
}

std::vector<CommandHelp> describe_commands() {
  CommandLine line;
  line.add_commands();
  line.add_tb_run_flags();
  return line.describe();
}

void complete(const std::vector<std::string>& words) {
  std::vector<CommandHelp> commands = describe_commands();
  for (CommandHelp& command : commands) {
    for (OptionHelp& option : command.options) {
      if (option.value != "TIER") continue;
      for (const Tier& tier : available_tiers()) option.choices.emplace_back(tier.name);
    }
  }
  for (const std::string& word : completions(commands, words)) print(word + '\n');
}

int dispatch(int argc, char** argv) {
  const std::string first = argc > 1 ? argv[1] : "";
  // These two serve the files in tools/install.
  if (first == "__man-page") print(man_page(describe_commands()));
  if (first == "__complete") complete({argv + 2, argv + argc});
  if (first == "__man-page" || first == "__complete") return 0;
  const bool has_command = !first.empty() && first[0] != '-';
  CommandLine line;
  if (has_command || first == "--help" || first == "-h") line.add_commands();
  if (!has_command) line.add_tb_run_flags();
  if (const auto names = line.command_names();
      has_command && std::ranges::count(names, first) == 0) {
    note(concat("lacuna: unknown command ", quote(first), advice_for_unknown(first, names)));
    return kWrongUsage;
  }
  return line.execute(argc, argv, has_command ? kWrongUsage : kFailed);
}

}  // namespace
}  // namespace lacuna

int main(int argc, char** argv) {
  lacuna::sys::prepare_process();
  try {
    return lacuna::dispatch(argc, argv);
  } catch (const std::bad_alloc&) {
    lacuna::note("lacuna: not enough memory");
  } catch (const std::exception& error) {
    lacuna::complain(error);
  }
  return lacuna::kFailed;
}
