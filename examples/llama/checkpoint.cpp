#include "checkpoint.hpp"

#include <cmath>
#include <set>

#include "json.hpp"

namespace llama {
namespace {

fp::data_type type_of(const std::string& stored) {
  if (stored == "F32") return fp::data_type::f32;
  if (stored == "BF16") return fp::data_type::bf16;
  if (stored == "F16") return fp::data_type::f16;
  throw std::runtime_error("has the type " + stored + "; only F32, BF16 and F16 are supported");
}

bool is_finite(const Device& device, const fp::memory& tensor) {
  const fp::memory largest = device.allocate({}, fp::data_type::f32);
  const int all_axes = (1 << tensor.desc().dims().size()) - 1;
  device.run(fp::primitive_desc::reduction(device.engine, fp::reduction_alg::abs_max, all_axes, tensor.desc(),
                                           largest.desc(), at_one_size()),
             {{fp::arg::src, tensor}, {fp::arg::dst, largest}});
  return std::isfinite(largest.read<float>(device.stream)[0]);
}

}  // namespace

Safetensors::Safetensors(const std::filesystem::path& folder) {
  const auto whole = folder / "model.safetensors";
  const auto index = folder / "model.safetensors.index.json";
  if (exists(whole)) {
    read_header(whole);
  } else if (exists(index)) {
    const auto shards = with_file(index, [](std::istream& file) {
      const Json json = Json::parse(file);
      std::set<std::string> names;
      for (const Json& name : json.at("weight_map")) names.insert(name.get<std::string>());
      return names;
    });
    for (const std::string& shard : shards) read_header(folder / shard);
  } else {
    throw std::runtime_error(folder.string() + " has no model.safetensors, and no index of shards");
  }
}

// The file holds the header's length, the header, and then the tensors with no gaps.
void Safetensors::read_header(const std::filesystem::path& path) {
  with_file(path, [&](std::istream& file) {
    constexpr uint64_t kLongestHeader = 100'000'000;  // by the format
    const uint64_t size = file_size(path);
    uint64_t length = 0;
    file.read(reinterpret_cast<char*>(&length), sizeof length);
    if (!file || length > std::min(size - sizeof length, kLongestHeader))
      throw std::runtime_error("it has no whole safetensors header; is it cut short, or a Git LFS pointer?");
    std::string text(length, ' ');
    file.read(text.data(), std::ssize(text));

    const uint64_t start = sizeof length + length;
    std::multiset<std::pair<uint64_t, uint64_t>> ranges;
    for (const auto& [name, json] : Json::parse(text).get<Json::object_t>()) {
      if (name == "__metadata__") continue;
      const auto [begin, end] = json.at("data_offsets").get<std::pair<uint64_t, uint64_t>>();
      if (begin > end || end > size - start)
        throw std::runtime_error(name + " does not lie within the file; is that cut short?");
      const Entry entry{path, json.at("dtype"), json.at("shape"), start + begin, start + end};
      if (!entries_.emplace(name, entry).second) throw std::runtime_error(name + " is in another shard too");
      ranges.emplace(entry.begin, entry.end);
    }
    ranges.emplace(size, size);
    for (uint64_t reached = start; const auto& [begin, end] : ranges) {
      if (begin != std::exchange(reached, end))
        throw std::runtime_error("its tensors overlap or leave a gap, at byte " + std::to_string(begin));
    }
  });
}

fp::memory Safetensors::take(const Device& device, const std::string& name, const fp::dims& dims) {
  const auto node = entries_.extract(name);
  if (!node) throw std::runtime_error("the checkpoint has no tensor " + name);
  const Entry& entry = node.mapped();
  return with_file(entry.file, [&](std::istream& file) {
    try {
      if (entry.dims != dims) {
        throw std::runtime_error("has the shape " + Json(entry.dims).dump() + ", but config.json implies " +
                                 Json(dims).dump());
      }
      const fp::memory_desc desc(dims, type_of(entry.type));
      if (desc.size() != entry.end - entry.begin) throw std::runtime_error("has the wrong number of bytes");
      std::vector<char> bytes(desc.size());
      if (!file.seekg(entry.begin).read(bytes.data(), std::ssize(bytes)))
        throw std::runtime_error("cannot be read");
      fp::memory tensor(device.engine, desc);
      tensor.write(device.stream, bytes);
      if (!is_finite(device, tensor)) throw std::runtime_error("holds a NaN or an infinity");
      return tensor;
    } catch (const std::exception& failure) {
      throw std::runtime_error(name + " " + failure.what());
    }
  });
}

std::vector<std::string> Safetensors::names_left() const {
  std::vector<std::string> names;
  names.reserve(entries_.size());
  for (const auto& [name, entry] : entries_) names.push_back(name);
  return names;
}

fp::memory RandomTensors::take(const Device& device, const std::string& name, const fp::dims& dims) {
  fp::memory tensor = device.allocate(dims, fp::data_type::bf16);
  const double mean = name.ends_with("norm.weight") ? 1 : 0;
  device.run(fp::primitive_desc::random(device.engine, fp::distribution::normal, mean, 0.02, /*seed=*/0,
                                        drawn_++, fp::at_runtime::none, tensor.desc(), at_one_size()),
             {{fp::arg::dst, tensor}});
  return tensor;
}

}  // namespace llama
