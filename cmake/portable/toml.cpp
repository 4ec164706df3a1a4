// The part of toml++'s shared library that kheatd uses: it reads TOML and writes none.
#define TOML_HEADER_ONLY 0
#define TOML_IMPLEMENTATION
#define TOML_ENABLE_FORMATTERS 0
#include <toml++/toml.h>
