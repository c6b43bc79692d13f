#pragma once

#include <list>
#include <memory>
#include <string_view>
#include <unordered_map>

#include "plan.hpp"

namespace fuseprim::python {

// The most recently used plans, guarded by the GIL. Releasing a plan can run Python code that lets other
// threads in, so entries are first unlinked and only then destroyed.
class Cache {
 public:
  std::shared_ptr<const Plan> find(std::string_view key) {
    const auto found = index_.find(key);
    if (found == index_.end()) {
      ++misses;
      return nullptr;
    }
    ++hits;
    entries_.splice(entries_.begin(), entries_, found->second);
    return found->second->plan;
  }

  void insert(const Signature& call, const std::shared_ptr<const Plan>& plan) {
    if (index_.contains(call.key)) return;
    entries_.push_front({call.key, plan, call.identities});
    index_.emplace(entries_.front().key, entries_.begin());
    weight_ += entries_.front().weight();
    shrink_to(capacity_);
  }

  void erase(std::string_view key) {
    std::list<Entry> evicted;
    if (const auto found = index_.find(key); found != index_.end()) unlink(found->second, evicted);
  }

  void clear() {
    hits = misses = 0;
    shrink_to(0);
  }

  void set_capacity(size_t capacity) { shrink_to(capacity_ = capacity); }
  size_t capacity() const { return capacity_; }
  size_t size() const { return entries_.size(); }

  size_t hits = 0;
  size_t misses = 0;

 private:
  struct Entry {
    std::string key;
    std::shared_ptr<const Plan> plan;
    std::vector<nb::object> identities;

    // Long lists of scales count as several plans, which bounds the bytes too.
    size_t weight() const { return 1 + key.size() / (1 << 16); }
  };

  void unlink(std::list<Entry>::iterator entry, std::list<Entry>& evicted) {
    evicted.splice(evicted.begin(), entries_, entry);
    index_.erase(entry->key);
    weight_ -= entry->weight();
  }

  void shrink_to(size_t weight) {
    std::list<Entry> evicted;
    while (weight_ > weight) unlink(std::prev(entries_.end()), evicted);
  }

  std::list<Entry> entries_;  // the most recent first
  std::unordered_map<std::string_view, std::list<Entry>::iterator> index_;
  size_t weight_ = 0;
  size_t capacity_ = 1024;
};

}  // namespace fuseprim::python
