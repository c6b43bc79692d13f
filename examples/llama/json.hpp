#pragma once

#include <filesystem>
#include <fstream>
#include <nlohmann/json.hpp>
#include <stdexcept>

namespace llama {

using Json = nlohmann::json;

// Gives what `read` makes of the opened file. An error names the file.
template <class Read>
auto with_file(const std::filesystem::path& path, const Read& read) {
  try {
    std::ifstream file(path, std::ios::binary);
    if (!file) throw std::runtime_error("cannot open it");
    return read(file);
  } catch (const std::exception& failure) {
    throw std::runtime_error(path.string() + ": " + failure.what());
  }
}

}  // namespace llama
