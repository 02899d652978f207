library_sources += files('portable.cpp', 'tiers.cpp')

tier_sources = files(
  'simd/attention.cpp',
  'simd/elementwise.cpp',
  'simd/quantize.cpp',
  'simd/store_kv.cpp',
  'simd/row_product.cpp',
  'simd/table.cpp',
  'simd/tile_product.cpp',
)

# tiers.cpp checks the CPU for these same features.
avx2_flags = ['-mavx2', '-mfma', '-mf16c', '-mbmi', '-mbmi2']
avx512_flags = ['-mavx512f', '-mavx512vl', '-mavx512dq', '-mavx512bw', '-mavx512cd', '-mavx512vnni']
ieee_halves = compiler.get_id() == 'gcc' ? ['-mfp16-format=ieee'] : []
tiers = {
  'x86_64': {'ssse3': ['-mssse3'], 'avx2': avx2_flags, 'avx512': avx2_flags + avx512_flags},
  'aarch64': {'neon': [], 'neon_dotprod': ['-march=armv8.2-a+dotprod']},
  'arm': {'neon': ['-march=armv7-a', '-mfpu=neon-vfpv4'] + ieee_halves},
}.get(host_machine.cpu_family(), {})

highway_headers = dependency('libhwy', version: '>=1.0.3', include_type: 'system').partial_dependency(
  compile_args: true,
  includes: true,
)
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
endif

foreach name, flags : tiers
  library_parts += static_library(
    'lacuna-' + name,
    tier_sources,
    cpp_args: tier_args + flags + ['-DLACUNA_TIER=' + name],
    include_directories: root,
    dependencies: highway_headers,
    gnu_symbol_visibility: 'hidden',
    # Even in a debug build: code that is not inlined would be shared between the tiers.
    override_options: ['optimization=2'],
  )
endforeach
