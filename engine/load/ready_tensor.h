// Tensors that have to be made before they are used.
#pragma once

#include "engine/runtime/thread_pool.h"
#include "formats/archive.h"

namespace lacuna {

/// Gives `take` the bytes of a tensor in their order, and holds only a few bands at a time.
/// `shape` has the encoding and the size of what `make` makes.
void make_bands(const Tensor& shape, const BandMaker& make, ThreadPool& pool,
                const std::function<void(Bytes)>& take);

/// A tensor whose weights can be read. The view stays valid when this moves.
class ReadyTensor {
 public:
  /// Without a maker, it is `tensor` itself.
  ReadyTensor(const Tensor& tensor, const BandMaker& make, ThreadPool& pool);

  [[nodiscard]] const Tensor& view() const { return view_; }

 private:
  Pages pages_;
  Tensor view_;
};

}  // namespace lacuna
