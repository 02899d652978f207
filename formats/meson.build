library_sources += files(
  'base/checksum.cpp',
  'base/json.cpp',
  'base/text_file.cpp',
  'base/utf8.cpp',
  'gguf/blocks.cpp',
  'safetensors/bitmask_tensors.cpp',
  'weights/codec.cpp',
  'weights/encoding.cpp',
  'weights/grid.cpp',
  'weights/packed_tensor.cpp',
  'weights/pattern.cpp',
  'weights/rotated_tiles.cpp',
  'weights/tile_rows.cpp',
  'weights/tiled.cpp',
)
cold_sources += files(
  'archive.cpp',
  'base/error.cpp',
  'base/file_kind.cpp',
  'base/folder_lock.cpp',
  'base/json_field.cpp',
  'base/mapped_file.cpp',
  'base/output_file.cpp',
  'base/overwrite_guard.cpp',
  'base/pages.cpp',
  'chat_fields.cpp',
  'gguf/reader.cpp',
  'safetensors/reader.cpp',
  'sentencepiece/reader.cpp',
  'tbm/blob_header.cpp',
  'tbm/checksums.cpp',
  'tbm/reader.cpp',
  'tbm/writer.cpp',
)

system_files = {'linux': 'linux', 'android': 'linux', 'darwin': 'macos', 'windows': 'windows'}
system_file = get_option('posix_only') ? 'generic' : system_files.get(host_machine.system(), 'generic')
cold_sources += files('base/os_@0@.cpp'.format(system_file), is_windows ? [] : 'base/os_posix.cpp')
