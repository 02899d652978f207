# The one list of tiers, each CPU's from the slowest to the fastest. `needs` are the features that
# cpu_features.cpp must find. They give the compiler's flags too, unless `flags` does. `dot` has the
# tier's dot product and the layout of its input; its namesake with 'row_', or else `row_dot`, has
# those for rotated weights, and the one with 'cache_' those for attention. A tier takes all but its integer products from the one in `floats`.
avx2 = ['avx2', 'fma', 'f16c', 'bmi', 'bmi2']
avx512 = avx2 + ['avx512f', 'avx512vl', 'avx512dq', 'avx512bw', 'avx512cd', 'avx512vnni']
ieee_halves = compiler.get_id() == 'gcc' ? ['-mfp16-format=ieee'] : []
# Otherwise GCC 12 copies the widening sums to a new register for every product.
no_copies = compiler.get_id() == 'gcc' ? ['-fno-tree-ter'] : []
tiers = [
  {'name': 'ssse3', 'cpu': 'x86_64', 'needs': ['ssse3'], 'dot': 'x86/dot_pairs.h'},
  {'name': 'avx2', 'cpu': 'x86_64', 'needs': avx2, 'dot': 'x86/dot_pairs.h'},
  {
    'name': 'avx-vnni',
    'cpu': 'x86_64',
    'needs': avx2 + ['avxvnni'],
    'dot': 'x86/dot_vnni.h',
    'floats': 'avx2',
  },
  {'name': 'avx512', 'cpu': 'x86_64', 'needs': avx512, 'dot': 'x86/dot_vnni.h'},
  {'name': 'neon', 'cpu': 'aarch64', 'needs': [], 'flags': no_copies, 'dot': 'arm/dot_widening.h'},
  {
    'name': 'neon-dotprod',
    'cpu': 'aarch64',
    'needs': ['dotprod'],
    'flags': ['-march=armv8.2-a+dotprod'],
    'dot': 'arm/dot_quads.h',
  },
  {
    'name': 'neon-i8mm',
    'cpu': 'aarch64',
    'needs': ['dotprod', 'i8mm'],
    'flags': ['-march=armv8.2-a+dotprod+i8mm'],
    'dot': 'arm/dot_quads.h',
    'row_dot': 'arm/row_dot_matrices.h',
    'floats': 'neon-dotprod',
  },
  {
    'name': 'neon',
    'cpu': 'arm',
    'needs': ['neon-vfpv4'],
    'flags': ['-march=armv7-a', '-mfpu=neon-vfpv4'] + ieee_halves,
    'dot': 'arm/dot_widening.h',
  },
]

library_sources += files(
  'best_logits.cpp',
  'cpu_features.cpp',
  'portable.cpp',
  'attention/portable_floats.cpp',
  'attention/portable_integers.cpp',
  'tiers.cpp',
)

integer_sources = files(
  'attention/integer_attention.cpp',
  'attention/integer_rounding.cpp',
  'matmul/peak.cpp',
  'matmul/quantize.cpp',
  'matmul/rotate_input.cpp',
  'matmul/rotated_product.cpp',
  'matmul/sketch_making.cpp',
  'matmul/sketch_product.cpp',
  'simd_table.cpp',
)
float_sources = files(
  'attention/float_attention.cpp',
  'elementwise/elementwise.cpp',
  'elementwise/logits.cpp',
  'matmul/outer_products.cpp',
  'attention/recurrence.cpp',
  'matmul/row_product.cpp',
  'attention/float_store.cpp',
)

highway_headers = libraries['libhwy'].partial_dependency(compile_args: true, includes: true)
tier_args = [
  '-DHWY_COMPILE_ONLY_STATIC',
  # No target attributes and no demand for AES: the Raspberry Pi 4 has none.
  '-DHWY_DISABLE_ATTR',
  '-DHWY_DISABLE_PCLMUL_AES',
  # Only the fused operations that the source asks for, so that every path rounds alike.
  '-ffp-contract=off',
  '-fno-math-errno',
  '-fno-exceptions',
  '-DNDEBUG',
]
if compiler.get_id() == 'gcc'
  # On ARM, scheduling before register allocation hoists loads until the hot loops spill.
  tier_args += '-fno-schedule-insns'
  # Otherwise GCC works out a loop's last pointers anew, in registers that the loop needs.
  tier_args += '-fno-tree-scev-cprop'
endif
if is_windows and compiler.get_id() == 'gcc'
  # MinGW's GCC spills AVX registers as if the stack were aligned for them (its bug 54412).
  tier_args += '-Wa,-muse-unaligned-vector-move'
endif

tier_names = []
built_tiers = []
borrowed_tiers = []
foreach tier : tiers
  if tier['name'] not in tier_names
    tier_names += tier['name']
  endif
  if tier['cpu'] != host_machine.cpu_family()
    continue
  endif
  space = tier['name'].underscorify()
  row_dot = tier.get('row_dot', tier['dot'].replace('/', '/row_'))
  has_quads = tier['dot'] in ['x86/dot_vnni.h', 'arm/dot_quads.h']
  flags = []
  features = []
  # -march would take away what all of Apple's CPUs have, so there the features are added one by one.
  is_apples = host_machine.system() == 'darwin' and tier['cpu'] == 'aarch64'
  foreach feature : tier['needs']
    flags += is_apples ? ['-Xclang', '-target-feature', '-Xclang', '+' + feature] : '-m' + feature
    features += '"@0@"'.format(feature)
  endforeach
  built_tiers += 'TIER(@0@, "@1@", @2@)'.format(space, tier['name'], ', '.join(features))
  if get_option('tiers_from') != ''
    borrowed_tiers += get_option('tiers_from') / 'kernels/liblacuna-@0@.a'.format(space)
    continue
  endif
  sources = integer_sources + ('floats' in tier ? [] : float_sources)
  library_parts += static_library(
    'lacuna-' + space,
    sources,
    # A unity build leaves this one apart, since all together would need over 1 GB.
    'matmul/tile_product.cpp',
    cpp_args: [
      tier_args,
      is_apples ? flags : tier.get('flags', flags),
      '-DLACUNA_TIER=' + space,
      '-DLACUNA_FLOAT_TIER=' + tier.get('floats', space).underscorify(),
      '-DLACUNA_DOT_HEADER="kernels/@0@"'.format(tier['dot']),
      '-DLACUNA_PANEL_HEADER="kernels/matmul/panel_@0@.h"'.format(has_quads ? 'quads' : 'rows'),
      '-DLACUNA_ROW_DOT_HEADER="kernels/@0@"'.format(row_dot),
      '-DLACUNA_CACHE_DOT_HEADER="kernels/@0@"'.format(tier['dot'].replace('/', '/cache_')),
    ],
    include_directories: root,
    dependencies: highway_headers,
    gnu_symbol_visibility: 'hidden',
    # Even in a debug build: code that is not inlined would be shared between the tiers.
    override_options: ['optimization=2', 'unity_size=@0@'.format(sources.length())],
  )
endforeach

configure_file(
  output: 'tier_list.h',
  configuration: {
    'LACUNA_TIER_NAMES': '"@0@"'.format('", "'.join(tier_names)),
    'LACUNA_BUILT_TIERS(TIER)': ' '.join(built_tiers),
  },
)
