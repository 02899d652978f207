// How the hidden states of a text's tokens become one vector.
#pragma once

#include <string_view>

namespace lacuna {

enum class Pooling { first, max, mean, mean_sqrt_length, weighted_mean, last };

struct PoolingInfo {
  Pooling pooling;
  std::string_view name;     ///< In sentence-transformers.
  std::string_view old_key;  ///< Before it had names, its config had a flag for each.
  int gguf_code = 0;         ///< llama.cpp's `pooling_type`, if it has this one.
};

/// In the order in which the old flags join their vectors.
constexpr PoolingInfo kPoolings[] = {
    {Pooling::first, "cls", "pooling_mode_cls_token", 2},
    {Pooling::max, "max", "pooling_mode_max_tokens"},
    {Pooling::mean, "mean", "pooling_mode_mean_tokens", 1},
    {Pooling::mean_sqrt_length, "mean_sqrt_len_tokens", "pooling_mode_mean_sqrt_len_tokens"},
    {Pooling::weighted_mean, "weightedmean", "pooling_mode_weightedmean_tokens"},
    {Pooling::last, "lasttoken", "pooling_mode_lasttoken", 3}};

}  // namespace lacuna
