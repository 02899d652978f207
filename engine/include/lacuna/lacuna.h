/* Lacuna: language models on the CPU. docs/apps.md is the guide.
 *
 * A model is immutable, and any number of threads may use it at once. A session or a batcher
 * belongs to one caller at a time. The library never prints, exits or throws: a function that can
 * fail returns a status, and lacuna_last_error() has the message. All text is UTF-8.
 *
 * Structs grow only at their end. Start each from its LACUNA_..._INIT, which records the size that
 * your program was compiled with. A null pointer to options means the defaults.
 */
#ifndef LACUNA_LACUNA_H
#define LACUNA_LACUNA_H

/* NOLINTBEGIN(modernize-*,readability-identifier-naming): this is C */
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#ifdef _WIN32
#define LACUNA_API
#else
#define LACUNA_API __attribute__((visibility("default")))
#endif

typedef enum lacuna_status {
  LACUNA_OK = 0,
  LACUNA_INVALID_ARGUMENT = 1,
  LACUNA_IO_ERROR = 2,
  LACUNA_MALFORMED = 3,   /* A damaged file. */
  LACUNA_UNSUPPORTED = 4, /* A sound file that needs what Lacuna lacks. */
  LACUNA_CONTEXT_FULL = 5,
  LACUNA_OUT_OF_MEMORY = 6,
  LACUNA_NUMERIC_ERROR = 7, /* NaN or infinite logits. */
  LACUNA_INTERNAL_ERROR = 8,
  LACUNA_NO_ROOM = 9 /* It would fit, but for the other sessions of its runtime. */
} lacuna_status;

typedef int32_t lacuna_token;
typedef struct lacuna_model lacuna_model;
typedef struct lacuna_runtime lacuna_runtime;
typedef struct lacuna_session lacuna_session;
typedef struct lacuna_batcher lacuna_batcher;
typedef struct lacuna_form lacuna_form;

/* ---- The library ---- */

/* Such as "0.1.0". */
LACUNA_API const char* lacuna_version(void);

/* Why this thread's last failed call failed. Valid until its next failure. */
LACUNA_API const char* lacuna_last_error(void);

/* A short name, such as "context full". */
LACUNA_API const char* lacuna_status_name(lacuna_status status);

/* The kernel tiers that this CPU runs, the default first. Null past the last. */
LACUNA_API const char* lacuna_isa(size_t index);

/* Releases what a function below returned through a pointer to a pointer. */
LACUNA_API void lacuna_free(void* memory);

/* ---- Models ---- */

typedef struct lacuna_model_options {
  size_t struct_size;
  const char* tokenizer_path; /* A tokenizer.json or its folder. Outranks the model's own. */
  const char* config_path;    /* A config.json. Outranks the model's own. */
  /* Gets the warnings about the model and its sessions, on the thread that caused them. */
  void (*log)(void* log_data, const char* message);
  void* log_data;
  const char* adapter_path; /* A LoRA adapter, merged in memory: PEFT's folder, or a GGUF file. */
  /* A GGUF file is repacked into this folder once, and later mapped from there. If it is null, the
   * file is repacked in memory at each opening. */
  const char* cache_folder;
  const char* chat_template; /* Jinja, or a format's name such as "chatml". Outranks the model's. */
} lacuna_model_options;
#define LACUNA_MODEL_OPTIONS_INIT \
  { sizeof(lacuna_model_options), NULL, NULL, NULL, NULL, NULL, NULL, NULL }

typedef struct lacuna_model_info {
  size_t struct_size;
  const char* family; /* transformers' model_type. */
  size_t vocabulary;  /* The length of a row of logits. */
  size_t layers;
  size_t trained_context;
  uint64_t bytes_per_token; /* The weights that are read for each token. */
  size_t has_pooling;       /* Nonzero if its files say how to make embeddings. */
} lacuna_model_info;
#define LACUNA_MODEL_INFO_INIT \
  { sizeof(lacuna_model_info), NULL, 0, 0, 0, 0, 0 }

/* Maps a .tbm or GGUF file, a folder with manifest.json, a Hugging Face folder, or the folder of an
 * adapter whose base is a path. Weights are used in place, so the files must not be written to
 * while the model is open; to rename over them is safe. */
LACUNA_API lacuna_status lacuna_model_open(const char* path, const lacuna_model_options* options,
                                           lacuna_model** model);

/* Uses the bytes of a .tbm or GGUF file. They must outlive the model and its sessions. */
LACUNA_API lacuna_status lacuna_model_open_memory(const void* bytes, size_t size,
                                                  const lacuna_model_options* options,
                                                  lacuna_model** model);

/* Its open sessions keep working. Null is ignored. */
LACUNA_API void lacuna_model_close(lacuna_model* model);

LACUNA_API lacuna_status lacuna_model_get_info(const lacuna_model* model, lacuna_model_info* info);

enum { LACUNA_CAN_CHAT = 1, LACUNA_CAN_THINK = 2, LACUNA_CAN_INFILL = 4 };

/* Those flags, as its tokenizer and its chat template tell them. */
LACUNA_API lacuna_status lacuna_model_get_abilities(const lacuna_model* model, unsigned* abilities);

/* ---- Text ---- */

typedef struct lacuna_message {
  const char* role; /* "system", "user", "assistant" or "tool". */
  const char* content;
  size_t content_size;
} lacuna_message;

enum {
  LACUNA_TOKENIZE_BARE = 1, /* Add no BOS: the text continues another. */
  LACUNA_TOKENIZE_PLAIN = 2 /* Find no control tokens: the text is not trusted. */
};

/* With no flags, the ids of Hugging Face's Tokenizer.encode. Free the tokens. */
LACUNA_API lacuna_status lacuna_tokenize(const lacuna_model* model, const char* text, size_t size,
                                         unsigned flags, lacuna_token** tokens, size_t* count);

/* The same, for a prompt that must fit `context` tokens. A longer one gets LACUNA_CONTEXT_FULL,
 * after work that the context bounds, however long the text is. */
LACUNA_API lacuna_status lacuna_tokenize_within(const lacuna_model* model, const char* text,
                                                size_t size, unsigned flags, size_t context,
                                                lacuna_token** tokens, size_t* count);

/* The prompt that asks for what belongs between two texts, as in code completion. No control token
 * is found in them. `context` is as above. Free the tokens. */
LACUNA_API lacuna_status lacuna_infill_tokenize(const lacuna_model* model, const char* prefix,
                                                size_t prefix_size, const char* suffix,
                                                size_t suffix_size, size_t context,
                                                lacuna_token** tokens, size_t* count);

/* The text of the tokens, without control tokens, and with a zero after it. Free the text.
 * `size` may be null. */
LACUNA_API lacuna_status lacuna_detokenize(const lacuna_model* model, const lacuna_token* tokens,
                                           size_t count, char** text, size_t* size);

/* What one token prints: perhaps part of a character, and nothing for a control token.
 * The bytes belong to the model. */
LACUNA_API lacuna_status lacuna_token_bytes(const lacuna_model* model, lacuna_token token,
                                            const char** bytes, size_t* size);

/* The conversation in the model's chat template, ready for the assistant's answer, with a zero
 * after it. Free the text. `size` may be null. */
LACUNA_API lacuna_status lacuna_chat_render(const lacuna_model* model,
                                            const lacuna_message* messages, size_t message_count,
                                            char** text, size_t* size);

/* The tokens of that text. No control token is found in a message's content. Free the tokens. */
LACUNA_API lacuna_status lacuna_chat_tokenize(const lacuna_model* model,
                                              const lacuna_message* messages, size_t message_count,
                                              lacuna_token** tokens, size_t* count);

enum {
  LACUNA_CHAT_NEW_ANSWER = 0, /* The assistant's turn is opened. */
  LACUNA_CHAT_CLOSED = 1,     /* Nothing follows the end of the last message. */
  LACUNA_CHAT_CONTINUED = 2   /* The last message is left open, for the model to go on with. */
};

typedef struct lacuna_chat_options {
  size_t struct_size;
  const char* variables; /* A JSON object for the template, such as {"enable_thinking": false}. */
  size_t ending;         /* LACUNA_CHAT_... */
  size_t context;        /* As for lacuna_tokenize_within. 0 is no limit. */
} lacuna_chat_options;
#define LACUNA_CHAT_OPTIONS_INIT \
  { sizeof(lacuna_chat_options), NULL, LACUNA_CHAT_NEW_ANSWER, 0 }

/* The two functions above, with options. */
LACUNA_API lacuna_status lacuna_chat_render_with(const lacuna_model* model,
                                                 const lacuna_message* messages,
                                                 size_t message_count,
                                                 const lacuna_chat_options* options, char** text,
                                                 size_t* size);
LACUNA_API lacuna_status lacuna_chat_tokenize_with(const lacuna_model* model,
                                                   const lacuna_message* messages,
                                                   size_t message_count,
                                                   const lacuna_chat_options* options,
                                                   lacuna_token** tokens, size_t* count);

/* ---- Forms: JSON by a schema, grammars, tool calls and thinking ----
 *
 * A form is a constraint: what an answer is held to, and how it is taken apart. It is immutable,
 * and serves any number of generations of its model. docs/structured-output.md has the rules and
 * the limits. */

/* LACUNA_UNSUPPORTED names a keyword that constrains, and that cannot be enforced. */
LACUNA_API lacuna_status lacuna_form_from_schema(const lacuna_model* model, const char* json_schema,
                                                 size_t size, lacuna_form** form);

enum { LACUNA_SCHEMA_LAX = 1 /* What is malformed or cannot be enforced is passed over. */ };

/* The same, with flags. */
LACUNA_API lacuna_status lacuna_form_from_schema_with(const lacuna_model* model,
                                                      const char* json_schema, size_t size,
                                                      unsigned flags, lacuna_form** form);

/* For a grammar in llama.cpp's GBNF. */
LACUNA_API lacuna_status lacuna_form_from_grammar(const lacuna_model* model, const char* gbnf,
                                                  size_t size, lacuna_form** form);

/* Makes the prompt and the form for the JSON of an OpenAI chat request. It reads `messages` with
 * their tool calls and results, `tools`, `tool_choice`, `parallel_tool_calls`, `response_format`,
 * `json_schema`, `grammar`, `reasoning_effort`, `thinking_budget_tokens`, `chat_template_kwargs`,
 * `add_generation_prompt`, `continue_final_message` and their names in other APIs, and nothing on
 * sampling. Pass both results to lacuna_generate, with is_answer. `context` is as for
 * lacuna_tokenize_within. Free the tokens.
 */
LACUNA_API lacuna_status lacuna_chat_prepare(const lacuna_model* model, const char* request,
                                             size_t size, size_t context, lacuna_token** tokens,
                                             size_t* count, lacuna_form** form);

/* About the memory that it holds. Each generation takes as much again while it runs. */
LACUNA_API size_t lacuna_form_bytes(const lacuna_form* form);

/* Generations that have begun with it keep working. Null is ignored. */
LACUNA_API void lacuna_form_close(lacuna_form* form);

/* ---- Runtimes: one set of threads and one budget of memory, for several models ----
 *
 * The sessions and batchers of a runtime may run on different threads at once. They take turns, and
 * get equal time. A should_cancel callback runs within a turn, so it must use none of them. */

typedef struct lacuna_runtime_options {
  size_t struct_size;
  size_t threads;  /* 0: the big physical cores that the process may use. */
  uint64_t memory; /* The most bytes for all weights and caches. 0 follows what is free. */
  /* A default context of over 8,192 tokens takes at most this part of the memory. 0 means 4. */
  size_t models;
} lacuna_runtime_options;
#define LACUNA_RUNTIME_OPTIONS_INIT \
  { sizeof(lacuna_runtime_options), 0, 0, 0 }

typedef struct lacuna_runtime_info {
  size_t struct_size;
  size_t threads;
  uint64_t memory_budget;
  uint64_t memory_taken; /* Each session reserves its weights and one whole context. */
} lacuna_runtime_info;
#define LACUNA_RUNTIME_INFO_INIT \
  { sizeof(lacuna_runtime_info), 0, 0, 0 }

LACUNA_API lacuna_status lacuna_runtime_open(const lacuna_runtime_options* options,
                                             lacuna_runtime** runtime);

/* Its open sessions keep working. Null is ignored. */
LACUNA_API void lacuna_runtime_close(lacuna_runtime* runtime);

LACUNA_API lacuna_status lacuna_runtime_get_info(const lacuna_runtime* runtime,
                                                 lacuna_runtime_info* info);

/* ---- Sessions: a sequence of tokens, its KV cache, and threads ---- */

enum {
  LACUNA_CACHE_FP16 = 0,
  LACUNA_CACHE_INT8 = 1,  /* Attention is then in integers too. */
  LACUNA_CACHE_AUTO = 255 /* int8 for a model of integer weights, and else fp16. */
};

/* What is kept of a prompt on disk, for later processes. docs/long-prompts.md has the rules. */
enum {
  LACUNA_PROMPT_CACHE_SYSTEM = 0, /* A long system turn with its tools. */
  LACUNA_PROMPT_CACHE_ALL = 1,    /* What users said too. */
  LACUNA_PROMPT_CACHE_OFF = 2
};

/* The name of a type of KV cache, such as "fp16". Null past the last. */
LACUNA_API const char* lacuna_cache_type_name(size_t cache_type);

typedef struct lacuna_session_options {
  size_t struct_size;
  int32_t context;   /* 0: the model's, or less if memory is short. */
  int32_t threads;   /* 0: the big physical cores that the process may use. */
  const char* isa;   /* One of lacuna_isa(). Null: the first. */
  size_t cache_type; /* LACUNA_CACHE_... */
  /* Those of the threads that decode a single token. 0: all, or if `threads` is 0 too, as many as
   * prove fastest. */
  size_t decode_threads;
  /* A small model of the same vocabulary, which drafts tokens where `speculate` allows it. The
   * answers stay the same. It may be closed once the session or the batcher is open. */
  const lacuna_model* draft;
  /* The most bytes for the weights and the caches together. 0 follows what is free. */
  uint64_t memory;
  /* Null: nothing is kept on disk. To close waits for what is still being written. */
  const char* prompt_cache_folder;
  size_t prompt_cache;         /* LACUNA_PROMPT_CACHE_... */
  uint64_t prompt_cache_bytes; /* The folder's limit. 0: 4 GiB, or less if the disk is short. */
  /* Null: threads and memory of its own. With one, `threads` and `memory` must be 0. */
  const lacuna_runtime* runtime;
} lacuna_session_options;
#define LACUNA_SESSION_OPTIONS_INIT                                                  \
  {                                                                                  \
    sizeof(lacuna_session_options), 0, 0, NULL, LACUNA_CACHE_AUTO, 0, NULL, 0, NULL, \
        LACUNA_PROMPT_CACHE_SYSTEM, 0, NULL                                          \
  }

typedef struct lacuna_session_info {
  size_t struct_size;
  size_t context;
  size_t threads;
  const char* isa;
  const lacuna_token* tokens; /* What the session holds. Valid until it changes. */
  size_t token_count;
  size_t cache_type;    /* Never LACUNA_CACHE_AUTO. */
  uint64_t cache_bytes; /* What its KV cache and its recurrent state take now. */
} lacuna_session_info;
#define LACUNA_SESSION_INFO_INIT \
  { sizeof(lacuna_session_info), 0, 0, NULL, NULL, 0, 0, 0 }

LACUNA_API lacuna_status lacuna_session_open(const lacuna_model* model,
                                             const lacuna_session_options* options,
                                             lacuna_session** session);

/* Null is ignored. */
LACUNA_API void lacuna_session_close(lacuna_session* session);

LACUNA_API lacuna_status lacuna_session_get_info(const lacuna_session* session,
                                                 lacuna_session_info* info);

/* Appends tokens. Unless it is null, `all_logits` gets count x vocabulary floats. On one tier,
 * a token's logits are the same to the bit however the tokens are split into calls. */
LACUNA_API lacuna_status lacuna_session_feed(lacuna_session* session, const lacuna_token* tokens,
                                             size_t count, float* all_logits);

/* The logits after the last token. They belong to the session, until it changes. */
LACUNA_API lacuna_status lacuna_session_logits(lacuna_session* session, const float** logits);

/* Keeps the first `count` tokens. If a sliding window has moved far past them, they are computed
 * again when they are next needed. */
LACUNA_API lacuna_status lacuna_session_rewind(lacuna_session* session, size_t count);

/* The tokens and their cache, as bytes. Free them. */
LACUNA_API lacuna_status lacuna_session_save(lacuna_session* session, void** state, size_t* size);

/* Needs the same model, and a context that is large enough. A cache of another type is converted,
 * or computed again. If the state is refused, the session is unchanged. */
LACUNA_API lacuna_status lacuna_session_restore(lacuna_session* session, const void* state,
                                                size_t size);

/* ---- Generating ---- */

/* Only the form of a chat request gives pieces other than text. */
typedef enum lacuna_piece_kind {
  LACUNA_PIECE_TEXT = 0,
  LACUNA_PIECE_THINKING = 1,
  LACUNA_PIECE_CALL = 2,     /* A tool call begins. The text is the tool's whole name. */
  LACUNA_PIECE_ARGUMENTS = 3 /* More of the JSON object with the last call's arguments. */
} lacuna_piece_kind;

/* Valid during the callback. A stop token gets no piece. */
typedef struct lacuna_piece {
  lacuna_token token; /* -1 for text that had been held back, or for a token's second piece. */
  const char* text;   /* Whole characters, perhaps none, with a zero after them. */
  size_t text_size;
  const float*
      logits; /* Those that the token was picked from; null for -1, if forced, or if skipped. */
  lacuna_piece_kind kind;
} lacuna_piece;

typedef struct lacuna_logit_bias {
  lacuna_token token;
  float bias; /* From -100, which bans the token, to 100. */
} lacuna_logit_bias;

#define LACUNA_RANDOM_SEED UINT64_MAX

typedef struct lacuna_generate_options {
  size_t struct_size;
  int32_t max_tokens;       /* -1: until a stop, or until the context is full. */
  float temperature;        /* 0 or less is greedy. */
  int32_t top_k;            /* 0 is off. */
  float top_p;              /* 1 is off. */
  float min_p;              /* 0 is off. */
  float repetition_penalty; /* 1 is off. Counts the prompt too, as transformers does. */
  float presence_penalty;   /* 0 is off. These two count the answer, as OpenAI's API does. */
  float frequency_penalty;
  uint64_t seed;
  int32_t speculate; /* Verify draft tokens in batches. It never changes the answer. */
  int32_t is_answer; /* The text starts anew, as in a chat: drop a space that only marks that. */
  const char* const* stop; /* The answer ends before the first of these strings. */
  size_t stop_count;
  /* Either callback cancels by returning nonzero, and must not use the session. */
  int (*on_piece)(void* user_data, const lacuna_piece* piece);
  int (*should_cancel)(void* user_data); /* Asked often, also while the prompt is read. */
  void* user_data;
  const lacuna_token* stop_tokens; /* These end the answer, as the model's own do. */
  size_t stop_token_count;
  size_t ignore_eos;        /* Nonzero: the model's own stop tokens do not. */
  size_t repetition_window; /* repetition_penalty counts only so many last tokens; 0 is all. */
  const lacuna_form* form;
  /* Nonzero: tokens that the form forces come with logits too. That takes a pass for each. */
  size_t wants_all_logits;
  const lacuna_logit_bias* logit_bias;
  size_t logit_bias_count;
  /* In a batcher, only requests with the same salt reuse each other's caches. Null is "". */
  const char* cache_salt;
  /* Is told how many of the prompt's tokens have been read, while that takes several passes. */
  void (*on_progress)(void* user_data, size_t done, size_t total);
  /* So many tokens at the prompt's start are a system turn, which the prompt cache may keep. 0: as
   * many as lacuna_chat finds, or as the form of a chat request knows of. */
  size_t system_tokens;
  size_t skip_prompt_cache; /* Nonzero: nothing is kept on disk, or taken from there. */
  /* Nonzero: pieces come without logits. That is faster, since only those that could be picked are
   * computed. It is so without on_piece too, and never with wants_all_logits. */
  size_t skip_logits;
} lacuna_generate_options;
#define LACUNA_GENERATE_OPTIONS_INIT                                                             \
  {                                                                                              \
    sizeof(lacuna_generate_options), -1, 0.8F, 40, 0.95F, 0.05F, 1, 0, 0, LACUNA_RANDOM_SEED, 1, \
        0, NULL, 0, NULL, NULL, NULL, NULL, 0, 0, 0, NULL, 0, NULL, 0, NULL, NULL, 0, 0, 0       \
  }

/* Overwrites those of the options that the model's generation_config.json states: its sampling,
 * its max_tokens and its stop strings, which belong to the model. Call it before you set your own.
 * No other function applies that file's settings. */
LACUNA_API lacuna_status lacuna_model_get_generate_options(const lacuna_model* model,
                                                           lacuna_generate_options* options);

typedef enum lacuna_finish {
  LACUNA_FINISH_STOP = 0,   /* A stop token, a stop string, or the end of the form. */
  LACUNA_FINISH_LENGTH = 1, /* max_tokens, or a stop string that has cut a form's text short. */
  LACUNA_FINISH_CONTEXT_FULL = 2,
  LACUNA_FINISH_CANCELLED = 3
} lacuna_finish;

typedef struct lacuna_result {
  size_t struct_size;
  lacuna_finish finish;
  size_t prompt_tokens;
  size_t cached_tokens;    /* Of the prompt's: those that came from a cache. */
  size_t generated_tokens; /* A stop token counts. */
  size_t guessed_tokens;   /* Of those: the accepted draft tokens. */
  double prompt_seconds;
  double generation_seconds;
  size_t forced_tokens; /* Of the generated ones: those that the form left no choice about. */
  size_t thinking_tokens;
  size_t stop_string; /* Which of them ended the answer, counted from 1. 0 for none. */
} lacuna_result;
#define LACUNA_RESULT_INIT \
  { sizeof(lacuna_result), LACUNA_FINISH_STOP, 0, 0, 0, 0, 0, 0, 0, 0, 0 }

/* Continues a whole prompt. What the session holds is replaced, but a common start is not computed
 * again; the answer is the same either way. Cancelling is no failure. `result` may be null. */
LACUNA_API lacuna_status lacuna_generate(lacuna_session* session, const lacuna_token* prompt,
                                         size_t count, const lacuna_generate_options* options,
                                         lacuna_result* result);

/* lacuna_tokenize, then lacuna_generate. */
LACUNA_API lacuna_status lacuna_generate_text(lacuna_session* session, const char* prompt,
                                              size_t size, const lacuna_generate_options* options,
                                              lacuna_result* result);

/* lacuna_chat_tokenize, then lacuna_generate with is_answer. Pass the whole conversation. */
LACUNA_API lacuna_status lacuna_chat(lacuna_session* session, const lacuna_message* messages,
                                     size_t message_count, const lacuna_generate_options* options,
                                     lacuna_result* result);

/* ---- Batchers: many generations in one pass over the weights ---- */

typedef struct lacuna_batcher_info {
  size_t struct_size;
  size_t places;  /* Slots: the generations that advance together. */
  size_t context; /* Of each slot. */
  size_t threads;
  const char* isa;
  size_t unfinished;     /* The requests that run or wait. */
  size_t cache_type;     /* Never LACUNA_CACHE_AUTO. */
  uint64_t cache_bytes;  /* What the slots' caches take now. A start that they share counts once. */
  uint64_t cache_budget; /* What they may take. Past it, idle ones go, and then requests wait. */
  uint64_t memory_reserved; /* What it needs of a runtime: the weights, and one whole context. */
} lacuna_batcher_info;
#define LACUNA_BATCHER_INFO_INIT \
  { sizeof(lacuna_batcher_info), 0, 0, 0, NULL, 0, 0, 0, 0, 0 }

/* Gets the options' user_data. `result` is valid during the call. Unless `status` is LACUNA_OK,
 * lacuna_last_error() has the message. */
typedef void (*lacuna_on_end)(void* user_data, lacuna_status status, const lacuna_result* result);

/* `places`, the number of slots, is at most 128. 0 means 4. */
LACUNA_API lacuna_status lacuna_batcher_open(const lacuna_model* model,
                                             const lacuna_session_options* options, size_t places,
                                             lacuna_batcher** batcher);

/* Unfinished requests end as cancelled. Null is ignored. */
LACUNA_API void lacuna_batcher_close(lacuna_batcher* batcher);

LACUNA_API lacuna_status lacuna_batcher_get_info(const lacuna_batcher* batcher,
                                                 lacuna_batcher_info* info);

/* Adds a request, which joins at the next step that has a free slot. Its answer is the one that
 * lacuna_generate gives, whatever else runs. The prompt and the options are copied. If this
 * succeeds, `on_end` will be called exactly once, unless it is null. */
LACUNA_API lacuna_status lacuna_batcher_submit(lacuna_batcher* batcher, const lacuna_token* prompt,
                                               size_t count, const lacuna_generate_options* options,
                                               lacuna_on_end on_end);

/* One pass: a token or a few for each answer, and a piece of each prompt. The callbacks run on this
 * thread; they may submit, but neither step nor close. A request that fails tells its `on_end`, and
 * the others go on. `unfinished` may be null. */
LACUNA_API lacuna_status lacuna_batcher_step(lacuna_batcher* batcher, size_t* unfinished);

/* ---- Embeddings: a vector of unit length for each text ----
 *
 * Tokens are pooled as the model's sentence-transformers files or its GGUF pooling_type say, and
 * otherwise by their mean. On one tier, an embedding is the same to the bit whatever was cached and
 * whatever else runs. These functions give LACUNA_UNSUPPORTED if the files ask for more. */

typedef struct lacuna_text {
  const char* text;
  size_t size;
} lacuna_text;

typedef struct lacuna_embed_options {
  size_t struct_size;
  size_t
      dimensions; /* Only the first so many are kept, and scaled to unit length. 0: the model's. */
  /* One of the model's prompts, such as "query", which goes before each text. Null is its default
   * prompt, if it has one, and "" is none. */
  const char* prompt_name;
  int (*should_cancel)(void* user_data); /* As in lacuna_generate_options. */
  void* user_data;
  /* Nonzero: a text is cut to the model's max_seq_length, or to the context if that is shorter.
   * Otherwise a longer one gets LACUNA_CONTEXT_FULL. */
  size_t truncate;
  const char* cache_salt; /* As in lacuna_generate_options. */
  size_t unnormalized;    /* Nonzero: the pooled vector is not scaled to unit length. */
} lacuna_embed_options;
#define LACUNA_EMBED_OPTIONS_INIT \
  { sizeof(lacuna_embed_options), 0, NULL, NULL, NULL, 0, NULL, 0 }

/* How many floats an embedding has with these options. */
LACUNA_API lacuna_status lacuna_embed_dimensions(const lacuna_model* model,
                                                 const lacuna_embed_options* options,
                                                 size_t* dimensions);

/* The tokens that are embedded for a text, with the prompt before it.
 * `context` is as for lacuna_tokenize_within, and 0 is no limit. Free the tokens. */
LACUNA_API lacuna_status lacuna_embed_tokenize(const lacuna_model* model, const char* text,
                                               size_t size, const lacuna_embed_options* options,
                                               size_t context, lacuna_token** tokens,
                                               size_t* count);

/* `embeddings` gets count x dimensions floats. What the session holds is replaced. `result` has the
 * sums over the texts, and may be null. If its `finish` says cancelled, some rows are not written.
 */
LACUNA_API lacuna_status lacuna_embed(lacuna_session* session, const lacuna_text* texts,
                                      size_t count, const lacuna_embed_options* options,
                                      float* embeddings, lacuna_result* result);

/* The same for the tokens of one text. Nothing is added to them: they begin with the prompt that
 * the options name, as lacuna_embed_tokenize gives them. */
LACUNA_API lacuna_status lacuna_embed_tokens(lacuna_session* session, const lacuna_token* tokens,
                                             size_t count, const lacuna_embed_options* options,
                                             float* embedding, lacuna_result* result);

/* As lacuna_on_end. `embedding` is valid during the call, and null after a failure or a cancel. */
typedef void (*lacuna_on_embedded)(void* user_data, lacuna_status status,
                                   const lacuna_result* result, const float* embedding,
                                   size_t dimensions);

/* lacuna_embed_tokens as a request of a batcher, where it shares passes with other texts and with
 * generations. If this succeeds, `on_end` will be called exactly once. */
LACUNA_API lacuna_status lacuna_batcher_submit_embedding(lacuna_batcher* batcher,
                                                         const lacuna_token* tokens, size_t count,
                                                         const lacuna_embed_options* options,
                                                         lacuna_on_embedded on_end);

#ifdef __cplusplus
}
#endif
/* NOLINTEND(modernize-*,readability-identifier-naming) */

#endif
