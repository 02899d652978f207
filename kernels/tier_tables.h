// A build defines only the tables of its architecture.
#pragma once

#include "kernels/kernels.h"

namespace lacuna {
namespace portable {
extern const Kernels kKernels;
}
namespace ssse3 {
extern const Kernels kKernels;
}
namespace avx2 {
extern const Kernels kKernels;
}
namespace avx512 {
extern const Kernels kKernels;
}
namespace neon {
extern const Kernels kKernels;
}
namespace neon_dotprod {
extern const Kernels kKernels;
}
}  // namespace lacuna
