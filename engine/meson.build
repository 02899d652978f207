static_library('lacuna', library_sources, include_directories: root, link_whole: library_parts)
