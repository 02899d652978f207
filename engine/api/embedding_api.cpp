// The functions of the C API that embed texts.

#include "engine/api/handles.h"
#include "engine/tasks/embed/text_embedding.h"

using namespace lacuna;
using namespace lacuna::api;

namespace {

/// A caller's options, held against the model.
class Embedder {
 public:
  Embedder(const LoadedModel& model, const lacuna_embed_options* given)
      : model_(model),
        recipe_(model.embedding_recipe()),
        options_(read_options<lacuna_embed_options>(given, LACUNA_EMBED_OPTIONS_INIT)),
        prompt_(recipe_.prompt(options_.prompt_name)),
        dimensions_(recipe_.dimensions(options_.dimensions)) {}

  [[nodiscard]] size_t dimensions() const { return dimensions_; }
  [[nodiscard]] void* user_data() const { return options_.user_data; }

  [[nodiscard]] std::vector<Token> encode(const char* text, size_t size, size_t context) const {
    return recipe_.encode(model_.codec(), prompt_, {required(text, size, "text").data(), size},
                          context, options_.truncate != 0);
  }

  [[nodiscard]] EmbeddingRequest request(Tokens tokens) const {
    EmbeddingRequest made{{tokens.begin(), tokens.end()}, recipe_.poolings(), dimensions_};
    made.normalizes = options_.unnormalized == 0;
    recipe_.fit(made.tokens, options_.truncate != 0);
    if (options_.cache_salt != nullptr) made.cache_salt = options_.cache_salt;
    // Without a prompt, tokens need no tokenizer.
    if (!prompt_.empty()) made.unpooled_tokens = recipe_.unpooled_tokens(model_.codec(), prompt_);
    if (options_.should_cancel != nullptr) {
      made.keep_going = [options = options_] {
        return options.should_cancel(options.user_data) == 0;
      };
    }
    return made;
  }

 private:
  const LoadedModel& model_;
  const EmbeddingRecipe& recipe_;
  lacuna_embed_options options_;
  std::string prompt_;
  size_t dimensions_;
};

/// `tokens_of` gives the tokens of each of `count` texts. All are checked before any is computed.
void embed_in_session(lacuna_session* session, const lacuna_embed_options* options, size_t count,
                      const std::function<std::vector<Token>(const Embedder&, size_t)>& tokens_of,
                      float* embeddings, lacuna_result* result) {
  Instance& instance = instance_of(session);
  const BusyScope busy(session->is_generating);
  if (result != nullptr) write_info<lacuna_result>(result, LACUNA_RESULT_INIT);
  if (count != 0) required(embeddings, "the result");
  const Embedder embedder(instance.model(), options);
  GenerationReport total{.ending = Ending::stop};
  std::vector<std::unique_ptr<Task>> tasks;
  for (size_t i = 0; i < count; ++i) {
    const auto add_task = [&] {
      EmbeddingRequest request = embedder.request(tokens_of(embedder, i));
      request.on_end = [&, i](const GenerationReport& report, std::span<const float> embedding) {
        std::ranges::copy(embedding, embeddings + i * embedder.dimensions());
        total.ending = report.ending;
        total.failure = report.failure;
        total.prompt_tokens += report.prompt_tokens;
        total.reused_tokens += report.reused_tokens;
        total.prompt_seconds += report.prompt_seconds;
      };
      tasks.push_back(std::make_unique<TextEmbedding>(std::move(request), instance.task_context()));
    };
    count == 1 ? add_task() : about(concat("text ", i), add_task);
  }
  session->has_logits = false;
  Scheduler scheduler(instance, Reuse::anywhere);
  for (size_t i = 0; i < count && total.ending == Ending::stop; ++i) {
    scheduler.submit(std::move(tasks[i]));
    while (scheduler.unfinished() != 0) scheduler.step();
  }
  if (total.failure) std::rethrow_exception(total.failure);
  if (result != nullptr) write_info(result, result_of(total));
}

}  // namespace

lacuna_status lacuna_embed_dimensions(const lacuna_model* model,
                                      const lacuna_embed_options* options, size_t* dimensions) {
  return guarded([&] {
    required(dimensions, "dimensions") =
        Embedder(*required(model, "model").loaded, options).dimensions();
  });
}

lacuna_status lacuna_embed_tokenize(const lacuna_model* model, const char* text, size_t size,
                                    const lacuna_embed_options* options, size_t context,
                                    lacuna_token** tokens, size_t* count) {
  return guarded([&] {
    hand_over(Embedder(*required(model, "model").loaded, options).encode(text, size, context),
              tokens, &required(count, "count"));
  });
}

lacuna_status lacuna_embed(lacuna_session* session, const lacuna_text* texts, size_t count,
                           const lacuna_embed_options* options, float* embeddings,
                           lacuna_result* result) {
  return guarded([&] {
    const auto tokens_of = [&](const Embedder& embedder, size_t i) {
      const lacuna_text& text = required(texts, count, "texts")[i];
      return embedder.encode(text.text, text.size, session->instance.capacity().context);
    };
    embed_in_session(session, options, count, tokens_of, embeddings, result);
  });
}

lacuna_status lacuna_embed_tokens(lacuna_session* session, const lacuna_token* tokens, size_t count,
                                  const lacuna_embed_options* options, float* embedding,
                                  lacuna_result* result) {
  return guarded([&] {
    const Tokens given = required(tokens, count, "tokens");
    const auto tokens_of = [given](const Embedder& /*embedder*/, size_t /*i*/) {
      return std::vector(given.begin(), given.end());
    };
    embed_in_session(session, options, 1, tokens_of, embedding, result);
  });
}

lacuna_status lacuna_batcher_submit_embedding(lacuna_batcher* batcher, const lacuna_token* tokens,
                                              size_t count, const lacuna_embed_options* options,
                                              lacuna_on_embedded on_end) {
  return guarded([&] {
    Scheduler& scheduler = open_scheduler_of(batcher);
    required(on_end, "on_end");
    const Embedder embedder(*batcher->model, options);
    EmbeddingRequest request = embedder.request(required(tokens, count, "tokens"));
    request.on_end = [on_end, user_data = embedder.user_data()](const GenerationReport& report,
                                                                std::span<const float> embedding) {
      const lacuna_result result = result_of(report);
      on_end(user_data, status_of(report), &result, embedding.empty() ? nullptr : embedding.data(),
             embedding.size());
    };
    scheduler.submit(
        std::make_unique<TextEmbedding>(std::move(request), batcher->instance.task_context()));
  });
}
