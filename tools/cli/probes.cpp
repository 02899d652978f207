// The commands that show what the engine computes: tokenize, logits and eval.
#include "engine/compress/convert.h"
#include "engine/compress/evaluation.h"
#include "formats/base/error.h"
#include "formats/base/output_file.h"
#include "formats/base/paths.h"
#include "formats/base/text_file.h"
#include "formats/gguf/reader.h"
#include "tools/cli/engine_options.h"

namespace lacuna {
namespace {

std::string npy_header(size_t rows, size_t cols) {
  std::string header =
      concat(std::string_view("\x93NUMPY\x01\x00\x76\x00", 10),
             "{'descr': '<f4', 'fortran_order': False, 'shape': (", rows, ", ", cols, "), }");
  header.resize(127, ' ');
  return header + '\n';
}

TextFiles find_text_files(const ModelArguments& model) {
  if (model.name.empty()) return read_text_files({.tokenizer = to_optional_path(model.tokenizer)});
  const ModelFiles files = find_model(model, Use::text);
  try {
    return text_files_of(open_files(files), model);
  } catch (const Error&) {
    // A GGUF file may hold nothing but a vocabulary, or a model that Lacuna does not run.
    if (!is_gguf_file(files.path) || files.adapter || model.tokenizer) throw;
    return read_text_files({.tokenizer = files.path});
  }
}

}  // namespace

void tokenize(const ModelArguments& model, const TextArguments& text) {
  const TextFiles files = find_text_files(model);
  const TextCodec codec(files);
  std::string list = "[";
  if (text.prompt) warn_unless_utf8(*text.prompt, "the text", warn);
  const std::string input =
      text.prompt ? *text.prompt
                  : read_users_file(text.file.value_or("-"), kMaxTextFileBytes, Content::any);
  for (const Token token : codec.tokenizer().encode(input, {})) {
    list += concat(list.size() == 1 ? "" : ", ", token);
  }
  print(list + "]\n");
}

void write_logits(const LogitsArguments& arguments) {
  const ModelFiles files = find_model(arguments.model, Use::weights);
  protect_sources({files.path}, to_path(arguments.output), arguments.is_forced);
  if (!arguments.is_forced) protect_other_file(to_path(arguments.output), "\x93NUMPY", ".npy file");
  const LoadedModel model(open_to_run(files), load_options(arguments.model),
                          to_optional_path(arguments.model.tokenizer));
  Instance instance(model, instance_options(arguments.model));
  const Tokens tokens = arguments.tokens;
  instance.sequence().check(tokens, 0);
  const size_t width = model.spec().vocabulary;
  const size_t batch = arguments.is_stepwise ? 1 : std::min(tokens.size(), Runner::kMaxRows);
  std::vector<float> logits(batch * width);
  OutputFile file(to_path(arguments.output));
  file.write(as_bytes(npy_header(tokens.size(), width)));
  for (size_t done = 0; done < tokens.size(); done += batch) {
    const size_t count = std::min(batch, tokens.size() - done);
    instance.feed(tokens.subspan(done, count), count, logits.data());
    file.write({reinterpret_cast<const uint8_t*>(logits.data()), count * width * sizeof(float)});
  }
  file.commit();
}

void eval(const EvalArguments& arguments, bool as_json) {
  const std::string text = with_plain_line_ends(read_users_file(arguments.text));
  const LoadedModel model = load_to_run(arguments.model, Use::text);
  InstanceOptions options = instance_options(arguments.model);
  if (options.context == 0) options.context = std::min<size_t>(512, model.spec().trained_context);
  const Chunks chunks =
      cut_into_chunks(model.codec().tokenizer(), text, options.context, arguments.chunks);
  Instance instance(model, options);

  std::optional<LoadedModel> reference;
  std::optional<Instance> reference_instance;
  if (arguments.reference) {
    // A hub name means the exact model here, not its int8 conversion.
    const ModelArguments named{.name = *arguments.reference, .threads = arguments.model.threads};
    reference.emplace(open_to_run(find_source(named)), load_options(named), std::nullopt);
    options.cache_type = KvType::fp16;
    reference_instance.emplace(*reference, options);
  }
  const Scores scores = evaluate(instance, reference_instance ? &*reference_instance : nullptr,
                                 chunks, terminal_reporter());

  Json json = Json::Object{{"perplexity", scores.perplexity}};
  if (reference) {
    json.set("reference_perplexity", scores.reference_perplexity);
    json.set("mean_kl", scores.mean_kl);
    json.set("top1_agreement", scores.top1_agreement);
  }
  json.set("chunks", chunks.size());
  json.set("tokens", scores.tokens);
  print_figures(json, as_json);
}

}  // namespace lacuna
