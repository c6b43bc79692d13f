// Where a model's tensors come from.
#pragma once

#include <filesystem>
#include <map>

#include "device.hpp"

namespace llama {

class Checkpoint {
 public:
  virtual ~Checkpoint() = default;

  virtual bool has(const std::string& name) const = 0;
  // Each tensor can be taken once.
  virtual fp::memory take(const Device& device, const std::string& name, const fp::dims& dims) = 0;
  virtual std::vector<std::string> names_left() const = 0;
};

// A folder's model.safetensors, or the shards that its model.safetensors.index.json lists.
class Safetensors final : public Checkpoint {
 public:
  explicit Safetensors(const std::filesystem::path& folder);

  bool has(const std::string& name) const override { return entries_.contains(name); }
  fp::memory take(const Device& device, const std::string& name, const fp::dims& dims) override;
  std::vector<std::string> names_left() const override;

 private:
  struct Entry {
    std::filesystem::path file;
    std::string type;
    fp::dims dims;
    uint64_t begin;
    uint64_t end;
  };

  void read_header(const std::filesystem::path& path);

  std::map<std::string, Entry> entries_;
};

// For timing a model's shapes without its files.
class RandomTensors final : public Checkpoint {
 public:
  bool has(const std::string& /*name*/) const override { return false; }
  fp::memory take(const Device& device, const std::string& name, const fp::dims& dims) override;
  std::vector<std::string> names_left() const override { return {}; }

 private:
  int64_t drawn_ = 0;
};

}  // namespace llama
