page_files = [
  'answer.js',
  'api.js',
  'chat.js',
  'clipboard.js',
  'index.html',
  'inline.js',
  'markdown.js',
  'scroll.js',
  'style.css',
  'tree.js',
]

# Meson configures again when a file that it has read changes.
page_entries = []
foreach name : page_files
  page_entries += '{"/' + name + '", R"page(' + import('fs').read(name) + ')page"}'
endforeach
configure_file(
  input: 'files.h.in',
  output: 'files.h',
  configuration: {'FILES': ',\n'.join(page_entries)},
)
