# Finds the libraries, and names all the missing ones at once, with how to install them.
# `apt` and `brew` are their packages. One with a `feature` is needed only if that is enabled.
wanted = {
  'libhwy': {'version': '>=1.0.3', 'apt': 'libhwy-dev', 'brew': 'highway'},
  'libpcre2-8': {'version': '>=10.40', 'apt': 'libpcre2-dev', 'brew': 'pcre2'},
  'libutf8proc': {'apt': 'libutf8proc-dev', 'brew': 'utf8proc'},
  'libxxhash': {'apt': 'libxxhash-dev', 'brew': 'xxhash'},
  'RapidJSON': {'apt': 'rapidjson-dev', 'brew': 'rapidjson'},
}
if builds_program
  wanted += {
    'CLI11': {'apt': 'libcli11-dev', 'brew': 'cli11'},
    'eigen3': {'apt': 'libeigen3-dev', 'brew': 'eigen'},
    'xsimd': {'apt': 'libxsimd-dev', 'brew': 'xsimd'},
    'libcurl': {'version': '>=7.85', 'apt': 'libcurl4-openssl-dev', 'brew': 'curl', 'feature': 'hub'},
    'Boost.Beast': {'apt': 'libboost-dev', 'brew': 'boost', 'feature': 'server', 'method': 'pkg-config'},
    'libedit': {'apt': 'libedit-dev', 'brew': 'libedit', 'feature': 'line_editing'},
  }
  if not is_windows
    # Meson's other ways to find it take this machine's headers for those of a cross build's target.
    wanted += {
      'libcrypto': {'apt': 'libssl-dev', 'brew': 'openssl@3', 'feature': 'hub', 'method': 'pkg-config'},
    }
  endif
endif

# These may be headers alone, with no pkg-config file for this machine.
bare_headers = {'xsimd': 'xsimd/xsimd.hpp', 'Boost.Beast': 'boost/beast/version.hpp'}
header_places = []
installer = 'apt'
if host_machine.system() == 'darwin'
  installer = 'brew'
  header_places = ['-isystem/opt/homebrew/include', '-isystem/usr/local/include']
endif

absent = dependency('', required: false)
libraries = {'libcrypto': absent}
missing = []
missing_packages = []
foreach name, row : wanted
  found = absent
  if 'feature' not in row or get_option(row['feature']).allowed()
    found = dependency(
      name,
      version: row.get('version', []),
      method: row.get('method', 'auto'),
      include_type: 'system',
      required: false,
      allow_fallback: true,
    )
    if not found.found() and name in bare_headers and compiler.has_header(bare_headers[name], args: header_places)
      found = declare_dependency(compile_args: header_places)
    endif
  endif
  libraries += {name: found}
  if not found.found() and ('feature' not in row or get_option(row['feature']).enabled())
    missing += name + row.get('version', '')
    missing_packages += row[installer]
  endif
endforeach

if missing != []
  command = installer == 'apt' ? 'On Debian 12, Ubuntu 24.04, Raspberry Pi OS or later: sudo apt install' : 'Run: brew install'
  error('Lacuna needs', ', '.join(missing) + '.', command, 'pkg-config', ' '.join(missing_packages))
endif
